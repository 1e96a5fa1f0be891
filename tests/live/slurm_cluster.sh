#!/usr/bin/env bash
# Starts munge, MariaDB, slurmdbd, slurmctld and two slurmd with fake GPUs, and then waits to be ended.
# Usage, as root in new mount, network and pid namespaces: slurm_cluster.sh UNPACKED_PACKAGES STATE_FOLDER [HIERARCHY...]
# With cgroup v1 hierarchies, such as freezer or cpu,cpuacct, jobs get cgroups. That needs a new cgroup namespace too.
set -euo pipefail
tree=$1
state=$2
hierarchies=("${@:3}")
cd "$state"
ip link set lo up
# Slurm's address lookups fail where 127.0.0.1 is the only address.
ip addr add 127.0.0.2/8 dev lo
hostname localhost
# Slurm has its plugins' and helpers' paths built in, so the unpacked packages are laid over /usr, in here only.
mount -t overlay overlay -o "lowerdir=$tree/usr:/usr" /usr
mkdir -p bin state spool/gpu{1,2} dev
tracking=$'ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none'
if [ ${#hierarchies[@]} = 0 ]; then
  for index in 0 1 2 3; do mknod "dev/nvidia$index" c 1 3; done
else
  for index in 0 1 2 3; do mknod "dev/nvidia$index" c 195 "$index"; done
  # Mounted anew, each hierarchy shows only what lies below the namespace's own cgroup.
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for hierarchy in "${hierarchies[@]}"; do
    mkdir "/sys/fs/cgroup/$hierarchy"
    mount -t cgroup -o "$hierarchy" cgroup "/sys/fs/cgroup/$hierarchy"
    for controller in ${hierarchy//,/ }; do
      [ -e "/sys/fs/cgroup/$controller" ] || ln -s "$hierarchy" "/sys/fs/cgroup/$controller"
    done
  done
  tracking=$'ProctrackType=proctrack/cgroup\nTaskPlugin=task/cgroup\nJobAcctGatherType=jobacct_gather/cgroup'
  printf '%s\n' CgroupPlugin=cgroup/v1 ConstrainDevices=yes >cgroup.conf
fi
head -c 128 /dev/urandom >munge.key

# Debian names the daemons slurmd-wlm and so on, and gives them their plain names only on installation.
for daemon in slurmctld slurmd slurmstepd; do
  if [ -e "$tree/usr/sbin/$daemon-wlm" ]; then ln -s "/usr/sbin/$daemon-wlm" "bin/$daemon"; else ln -s "/usr/sbin/$daemon" "bin/$daemon"; fi
done
PATH=$state/bin:/usr/sbin:/usr/bin:$PATH

cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.sock
StateSaveLocation=$state/state
SlurmdSpoolDir=$state/spool/%n
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd-%n.pid
MailProg=/bin/true
$tracking
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1000
SchedulerParameters=sched_interval=1,bf_interval=1,batch_sched_delay=0
ReturnToService=2
KillWait=2
GresTypes=gpu,shard
PrivateData=jobs
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass=$state/munge.sock
AccountingStorageEnforce=limits
AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:h100,gres/shard
NodeName=DEFAULT Sockets=1 CoresPerSocket=16 ThreadsPerCore=1 RealMemory=64000
NodeName=gpu1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=6821 Gres=gpu:a100:4
NodeName=gpu2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=6822 Gres=gpu:h100:4,shard:16
PartitionName=gpu Nodes=ALL Default=YES MaxTime=60 State=UP
END
[ -e cgroup.conf ] || slurmd -V | grep -q ' 2[12]\.' || echo CgroupPlugin=disabled >cgroup.conf
cat >gres.conf <<END
NodeName=gpu1 Name=gpu Type=a100 File=$state/dev/nvidia[0-3]
NodeName=gpu2 Name=gpu Type=h100 File=$state/dev/nvidia[0-3]
NodeName=gpu2 Name=shard Count=16
END
cat >slurmdbd.conf <<END
AuthInfo=socket=$state/munge.sock
CommunicationParameters=NoInAddrAny
DbdHost=localhost
DbdAddr=127.0.0.1
SlurmUser=root
PidFile=$state/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=root
END
chmod 600 munge.key slurmdbd.conf
export SLURM_CONF=$state/slurm.conf MYSQL_UNIX_PORT=$state/db.sock

await() {
  until "$@" >/dev/null 2>&1; do
    [ "$SECONDS" -lt 80 ] || { echo "gave up waiting for: $*" && exit 1; }
    sleep 0.1
  done
}
nodes_are_idle() { [ "$(sinfo -hN -o %T | grep -cx idle)" = 2 ]; }

munged -F -f --socket "$state/munge.sock" --key-file munge.key --origin 127.0.0.1 --pid-file munged.pid --seed-file munged.seed &
database=(--no-defaults --tmpdir="$state" --datadir="$state/db" --user=root --innodb-log-file-size=16M --innodb-flush-log-at-trx-commit=0)
mariadb-install-db "${database[@]}" --skip-test-db
mariadbd "${database[@]}" --skip-networking --socket="$MYSQL_UNIX_PORT" --pid-file="$state/db.pid" &
await munge -n -S "$state/munge.sock"
await mariadb --no-defaults -S "$MYSQL_UNIX_PORT" -e 'select 1'
slurmdbd -D &
await sacctmgr -n list cluster
slurmctld -D -c &
await sinfo
slurmd -D -N gpu1 -d "$state/bin/slurmstepd" &
slurmd -D -N gpu2 -d "$state/bin/slurmstepd" &
await nodes_are_idle
touch ready
wait
