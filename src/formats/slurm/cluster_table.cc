#include "formats/slurm/cluster_table.h"

#include <algorithm>

#include "formats/slurm/node_record.h"
#include "formats/slurm/resources.h"
#include "model/host_list.h"

namespace unidle::slurm {
namespace {

Parsed<Span> ReadSpan(std::string_view start, std::string_view end, TimeReader& times) {
  const auto from = times.Parse(start);
  auto to = IsBlank(end) || end == "0" ? kDistantFuture : times.Parse(end);
  if (!from || !to) {
    return Unreadable("a start or an end is not a time", from ? end : start);
  }
  if (*to < *from) {
    to = times.LaterReading(*to);
  }
  if (*to < *from) {
    return Unreadable("End is before Start", end);
  }
  return Span{*from, *to};
}

// Nothing for an outage that was planned, or whose cause an administrator did not call a fault.
std::optional<FailureCause> CauseOf(std::string_view state, std::string_view reason) {
  const std::string text = Lower(reason);
  if (text.contains("xid")) {
    return FailureCause::kXid;
  }
  if (ContainsAny(text, {"ecc", "row remap", "retired page"})) {
    return FailureCause::kEcc;
  }
  if (ContainsAny(text, {"fail", "error", "fault", "nhc", "health", "not responding", "fell off", "fallen", "nvlink",
                         "unexpected", "count reported lower"})) {
    return FailureCause::kNode;
  }
  const bool planned = IsPoweredOffState(state) ||
                       ContainsAny(text, {"maint", "cold-start", "upgrade", "update", "patch", "power", "reboot"});
  return !planned && ContainsAny(Lower(state), {"down", "fail", "*"}) ? std::optional(FailureCause::kNode)
                                                                      : std::nullopt;
}

bool IsNodeState(std::string_view value) {
  const std::string word = Lower(value);
  return std::ranges::any_of(Words{"idle", "alloc", "mix", "drain", "drng", "down", "comp", "resv", "reserved", "maint",
                                   "fail", "plnd", "planned", "unk", "inval"},
                             [&](std::string_view state) { return word.starts_with(state); });
}

std::string InferSinfoColumn(std::string_view value, const std::vector<std::string>& before) {
  const auto unseen = [&](const char* name) { return std::ranges::find(before, name) == before.end(); };
  if (before.empty()) {
    return "nodelist";
  }
  if (value.contains("gpu:") || value == "(null)") {
    return unseen("gres") ? "gres" : "gresused";
  }
  if (std::ranges::count(value, '/') == 3) {
    return "cpusaiot";
  }
  if (unseen("state") && IsNodeState(value)) {
    return "state";
  }
  if (AllDigits(value)) {
    return value.size() > 4 ? "memory" : "cpus";
  }
  return unseen("partition") && !value.empty() && IsLetter(value[0]) ? "partition" : "other";
}

}  // namespace

std::optional<Header> InferSinfoHeader(std::string_view row) {
  if (!row.contains("gpu:") || row.contains('=')) {
    return std::nullopt;
  }
  Header header{.delimiter = row.contains('|') ? "|" : "", .supplied = true};
  for (const std::string_view value : row.contains('|') ? Split(row, '|') : SplitWords(row)) {
    header.names.push_back(InferSinfoColumn(Trim(value), header.names));
  }
  header.line = Join(header.names, header.delimiter.empty() ? " " : "|");
  return header.Has({"gres"}) && header.Has({"state"}) ? std::optional(header) : std::nullopt;
}

Status ReadSinfo(Input& input, const Header& header, Records& records) {
  records.SetFormat("sinfo");
  if (!header.Has({"gres"})) {
    return UnusableError(input.name() +
                         ": this sinfo output has no GRES column, so it shows no GPUs; use 'scontrol show node -d'");
  }
  records.scheduler = Scheduler::kSlurm;
  return ReadRows(input, header, records, [&](const Row& row) {
    const auto cell = [&](Words names) { return Cell(row, header.Find(names)); };
    const std::string_view hosts = cell({"nodelist", "hostnames"});
    // CPUS(A/I/O/T) adds up over the nodes of a row.
    const std::string_view cpu_states = CountHosts(hosts) == 1U ? cell({"cpusaiot"}) : "";
    return AddNodes({.hosts = hosts,
                     .hostname = cell({"hostnames"}),
                     .address = cell({"nodeaddr"}),
                     .state = cell({"state", "statecomplete"}),
                     .partitions = cell({"partition"}),
                     .cpus = cpu_states.empty() ? cell({"cpus"}) : cpu_states,
                     .memory_mib = cell({"memory"}),
                     .gres = cell({"gres"}),
                     .used_gres = cell({"gresused"}),
                     .used_cpus = cpu_states,
                     .used_memory_mib = cell({"allocmem"})},
                    records);
  });
}

Status ReadEvents(Input& input, const Header& header, Records& records) {
  records.SetFormat("sacctmgr events");
  records.has_node_events = true;
  return ReadRows(input, header, records, [&](const Row& row) -> Parsed<void> {
    const auto cell = [&](Words names) { return Cell(row, header.Find(names)); };
    const std::string_view node = cell({"nodename"});
    if (node.empty()) {
      return {};  // An event of the whole cluster.
    }
    if (node.ends_with('+')) {
      return Unreadable("a node's name is cut short; export with sacctmgr -P", node);
    }
    const Span span =
        UNIDLE_TRY(ReadSpan(cell({"timestart", "start"}), cell({"timeend", "end"}), records.options.times));
    const bool powered_off = IsPoweredOffState(cell({"state"})) || Lower(cell({"reason"})).starts_with("powered down");
    records.outages.push_back({.node = records.Intern(node), .span = span, .powered_off = powered_off});
    if (const auto cause = CauseOf(cell({"state"}), cell({"reason"}))) {
      records.failures.push_back({records.Intern(node), span.from, *cause});
    }
    return {};
  });
}

Status ReadQos(Input& input, const Header& header, Records& records) {
  records.SetFormat("sacctmgr QOS");
  records.has_quotas = true;
  return ReadRows(input, header, records, [&](const Row& row) -> Parsed<void> {
    const auto add = [&](QuotaScope scope, Words tres_column, Words jobs_column) -> Parsed<void> {
      const Tres tres = UNIDLE_TRY(ParseTres(Cell(row, header.Find(tres_column))));
      if (tres.cut && !tres.untyped_gpus) {
        return Unreadable("a QOS limit is cut short; export with sacctmgr -P");
      }
      Quota quota{records.Intern(Cell(row, header.Find({"name"}))),
                  scope,
                  {},
                  ParseInteger(Cell(row, header.Find(jobs_column)))};
      if (tres.untyped_gpus) {
        quota.gpus = ToUnits(*tres.untyped_gpus);
      }
      if (!tres.untyped_gpus && !quota.jobs && tres.typed_gpus.size() == 1) {
        quota.gpus = PhysicalGpus(tres);
        quota.model = records.Intern(tres.typed_gpus[0].type);
      }
      quota.has_other_limits =
          tres.cpus || tres.memory_mib || tres.nodes || (!tres.typed_gpus.empty() && quota.model == Name::kNone);
      if (quota.gpus || quota.jobs || quota.has_other_limits) {
        records.quotas.push_back(quota);
      }
      return {};
    };
    UNIDLE_TRY(add(QuotaScope::kUser, {"maxtrespu", "maxtresperuser"}, {"maxjobspu", "maxjobsperuser"}));
    UNIDLE_TRY(add(QuotaScope::kAccount, {"maxtrespa", "maxtresperaccount"}, {"maxjobspa", "maxjobsperaccount"}));
    return add(QuotaScope::kQos, {"grptres"}, {"grpjobs"});
  });
}

Parsed<void> AddReservation(std::string_view name, std::string_view nodes, std::string_view start, std::string_view end,
                            std::string_view flags, Records& records) {
  const Span span = UNIDLE_TRY(ReadSpan(start, end, records.options.times));
  if (IsBlank(nodes)) {
    return {};  // Of licences only.
  }
  const std::vector<std::string> hosts = UNIDLE_TRY(records.ListHosts(nodes));
  if (!flags.contains("MAINT")) {
    records.reservations.push_back({records.Intern(name), records.Intern(nodes), span});
    return {};
  }
  // Maintenance is planned down time, not a policy that keeps jobs out.
  for (const std::string& host : hosts) {
    records.outages.push_back({.node = records.Intern(host), .span = span});
  }
  return {};
}

Status ReadReservations(Input& input, const Header& header, Records& records) {
  records.SetFormat("sacctmgr reservations");
  if (!header.Has({"nodename", "nodenames", "nodes", "nodelist"})) {
    return UnusableError(input.name() +
                         ": these reservations name no nodes; add format=Name,NodeNames,Start,End,Flags");
  }
  return ReadRows(input, header, records, [&](const Row& row) {
    const auto cell = [&](Words names) { return Cell(row, header.Find(names)); };
    return AddReservation(cell({"name", "resvname"}), cell({"nodename", "nodenames", "nodelist", "nodes"}),
                          cell({"timestart", "start", "starttime"}), cell({"timeend", "end", "endtime"}),
                          cell({"flags"}), records);
  });
}

}  // namespace unidle::slurm
