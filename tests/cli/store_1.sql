BEGIN TRANSACTION;
CREATE TABLE aliases (node TEXT, alias TEXT, seen INTEGER NOT NULL, PRIMARY KEY (node, alias)) WITHOUT ROWID;
CREATE TABLE coverage (kind TEXT, begins INTEGER, ends INTEGER NOT NULL, PRIMARY KEY (kind, begins)) WITHOUT ROWID;
INSERT INTO "coverage" VALUES('jobs',1767225600000,1767240000000);
CREATE TABLE devices (
  id INTEGER PRIMARY KEY, card TEXT NOT NULL, place TEXT NOT NULL, instance TEXT NOT NULL, labels TEXT NOT NULL,
  UNIQUE (card, place, instance));
INSERT INTO "devices" VALUES(1,'GPU-n1-0','n1','','{"host_is_file_name":false,"hosts":["n1"],"index":0,"model":"","units":5040000,"uuid":"GPU-n1-0"}');
CREATE TABLE facts (name TEXT PRIMARY KEY, value INTEGER) WITHOUT ROWID;
INSERT INTO "facts" VALUES('asked_at',NULL);
INSERT INTO "facts" VALUES('first_asked_at',NULL);
INSERT INTO "facts" VALUES('forgotten_before',NULL);
INSERT INTO "facts" VALUES('has_empty_holder_label',0);
INSERT INTO "facts" VALUES('has_job_history',1);
INSERT INTO "facts" VALUES('has_node_events',1);
INSERT INTO "facts" VALUES('has_queue_listing',0);
INSERT INTO "facts" VALUES('has_quotas',1);
INSERT INTO "facts" VALUES('is_bounded',0);
INSERT INTO "facts" VALUES('is_kubernetes',0);
INSERT INTO "facts" VALUES('is_slurm',1);
INSERT INTO "facts" VALUES('list_lacks_users',0);
INSERT INTO "facts" VALUES('listed_at',NULL);
INSERT INTO "facts" VALUES('revision',1);
INSERT INTO "facts" VALUES('slurm_tracks_gpus',1);
CREATE TABLE failures (node TEXT, time INTEGER, cause TEXT, PRIMARY KEY (node, time, cause)) WITHOUT ROWID;
INSERT INTO "failures" VALUES('n1',1767236400000,'xid');
CREATE TABLE nodes (
  name TEXT PRIMARY KEY, begins INTEGER NOT NULL, ends INTEGER NOT NULL, watched INTEGER NOT NULL,
  changed INTEGER NOT NULL, spec TEXT NOT NULL);
INSERT INTO "nodes" VALUES('n1',-1125899906842624,1125899906842624,0,0,'{"aliases":[],"by_type_only":false,"cards":[["a100",20160000]],"cloud":false,"cpus":32.0,"device_units":5040000,"down":false,"gpu_memory_mib":null,"gpu_units":20160000,"instance_units":5040000,"listed":true,"memory_mib":256000.0,"mps_units":0,"offers":[["a100",20160000]],"partitions":["gpu"],"powered_off":false,"shard_units":0,"unhealthy_gpu_units":0,"use_stated":false,"used_cpus":0.0,"used_gpu_units":null,"used_memory_mib":0.0}');
INSERT INTO "nodes" VALUES('n2',-1125899906842624,1125899906842624,0,0,'{"aliases":[],"by_type_only":false,"cards":[["a100",20160000]],"cloud":false,"cpus":32.0,"device_units":5040000,"down":false,"gpu_memory_mib":null,"gpu_units":20160000,"instance_units":5040000,"listed":true,"memory_mib":256000.0,"mps_units":0,"offers":[["a100",20160000]],"partitions":["gpu"],"powered_off":false,"shard_units":0,"unhealthy_gpu_units":0,"use_stated":false,"used_cpus":0.0,"used_gpu_units":null,"used_memory_mib":0.0}');
CREATE TABLE outages (
  node TEXT, gpu_units INTEGER, powered_off INTEGER, begins INTEGER, ends INTEGER NOT NULL,
  PRIMARY KEY (node, gpu_units, powered_off, begins)) WITHOUT ROWID;
INSERT INTO "outages" VALUES('n1',0,0,1767236400000,1767240000000);
CREATE TABLE quotas (qos TEXT, scope TEXT, gpu_units INTEGER, jobs INTEGER, gpu_model TEXT, has_other_limits INTEGER);
INSERT INTO "quotas" VALUES('small','user',5040000,NULL,'',0);
CREATE TABLE reservations (
  name TEXT, nodes TEXT, begins INTEGER, ends INTEGER NOT NULL, PRIMARY KEY (name, nodes, begins)) WITHOUT ROWID;
INSERT INTO "reservations" VALUES('class','n1',1767232800000,1767236400000);
CREATE TABLE runs (
  id TEXT NOT NULL, origin TEXT NOT NULL, submit INTEGER, eligible INTEGER, start INTEGER, finish INTEGER,
  time_limit INTEGER, suspended INTEGER, outcome TEXT, kind TEXT, wait_reason TEXT,
  gpu_units INTEGER, counted_in TEXT, cpus REAL, memory_mib REAL, raw_id INTEGER, node_count INTEGER, flags INTEGER,
  cluster TEXT, name TEXT, user TEXT, account TEXT, part TEXT, qos TEXT, reservation TEXT, nodes TEXT,
  gpu_model TEXT, wanted_model TEXT, detail TEXT,
  listed INTEGER, begins INTEGER NOT NULL, ends INTEGER NOT NULL, seen INTEGER);
INSERT INTO "runs" VALUES('1','accounting',1767225600000,1767225600000,1767225600000,1767232800000,NULL,0,'completed',NULL,NULL,5040000,'devices',4.0,16384.0,0,1,0,NULL,'run','u1','vision',NULL,NULL,NULL,'n1',NULL,NULL,'{"failed_node":"","least_gpu_units":0,"peak_kernel":null,"ready":null,"slots":[["n1",0,"",5040000,null,null,null]]}',NULL,1767225600000,1767232800000,NULL);
INSERT INTO "runs" VALUES('2','accounting',1767225600000,1767225600000,1767225600000,1767232800000,NULL,0,'completed',NULL,NULL,5040000,'devices',4.0,16384.0,0,1,0,NULL,'run','u2','speech',NULL,'small',NULL,'n2',NULL,NULL,NULL,NULL,1767225600000,1767232800000,NULL);
INSERT INTO "runs" VALUES('3','accounting',1767225600000,1767225600000,1767232800000,1767240000000,NULL,0,'completed',NULL,NULL,5040000,'devices',4.0,16384.0,0,1,0,NULL,'run','u2','speech',NULL,'small',NULL,'n2',NULL,NULL,NULL,NULL,1767225600000,1767240000000,NULL);
CREATE TABLE sources (name TEXT PRIMARY KEY, cursor INTEGER, seen INTEGER NOT NULL, notes TEXT NOT NULL);
INSERT INTO "sources" VALUES('files dcgm.prom
events.txt
nodes.txt
qos.txt
res.txt
sacct.txt',NULL,1767240000000,'{"skipped":[{"cause":"Start is not a time","count":1,"file":"sacct.txt","line":5,"value":"''never''"}],"sources":[{"format":"sacct","name":"sacct.txt","records":3,"skipped":1},{"format":"scontrol","name":"nodes.txt","records":2,"skipped":0},{"format":"sacctmgr events","name":"events.txt","records":1,"skipped":0},{"format":"sacctmgr QOS","name":"qos.txt","records":1,"skipped":0},{"format":"sacctmgr reservations","name":"res.txt","records":1,"skipped":0},{"format":"Prometheus text","name":"dcgm.prom","records":240,"skipped":0}],"warnings":[{"count":1,"examples":[],"id":"skipped_records","message":"some records could not be read and are left out"}]}');
CREATE TABLE usage (begins INTEGER NOT NULL, device INTEGER NOT NULL, first INTEGER, last INTEGER, points BLOB NOT NULL,
  UNIQUE (begins, device));
INSERT INTO "usage" VALUES(1767225600000,1,1767225630000,1767232770000,X'9E077801636260646034AC787085F9C04AF65144EB1058308791817C309F22DD4CE45B4C91CE81B217E668B986CB7C0DCB6469813AD4619660A539B08AC20489081700B715D6C1');
CREATE INDEX runs_by_id ON runs (id, submit, start);
CREATE INDEX runs_by_beginning ON runs (begins);
CREATE INDEX runs_by_ending ON runs (ends, begins);
CREATE INDEX runs_listed ON runs (listed) WHERE listed IS NOT NULL;
COMMIT;
PRAGMA application_id = 1970170227;
PRAGMA user_version = 1;
