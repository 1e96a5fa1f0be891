#include "formats/slurm/job_table.h"

#include <algorithm>

#include "base/text.h"
#include "formats/slurm/job_record.h"

namespace unidle::slurm {
namespace {

using Binding = std::pair<std::string_view JobRecord::*, std::size_t>;

std::vector<Binding> Bind(const Header& header) {
  std::vector<Binding> bindings;
  const auto bind = [&](std::string_view JobRecord::* field, Words names) {
    if (const auto column = header.Find(names)) {
      bindings.emplace_back(field, *column);
    }
  };
  bind(&JobRecord::id, {"jobid", "jobidraw"});
  bind(&JobRecord::raw_id, {"jobidraw"});
  bind(&JobRecord::cluster, {"cluster"});
  bind(&JobRecord::name, {"jobname", "name"});
  bind(&JobRecord::user, {"user", "username", "uid"});
  bind(&JobRecord::account, {"account"});
  bind(&JobRecord::partition, {"partition"});
  bind(&JobRecord::qos, {"qos"});
  bind(&JobRecord::reservation, {"reservation"});
  bind(&JobRecord::state, {"state", "st"});
  bind(&JobRecord::reason, {"reason"});
  bind(&JobRecord::submit, {"submit", "submittime"});
  bind(&JobRecord::eligible, {"eligible", "eligibletime"});
  bind(&JobRecord::start, {"start", "starttime"});
  bind(&JobRecord::end, {"end", "endtime"});
  bind(&JobRecord::elapsed, {"elapsedraw", "elapsed", "time"});
  bind(&JobRecord::suspended, {"suspended"});
  bind(&JobRecord::limit, {"timelimitraw", "timelimit", "timelimi"});
  bind(&JobRecord::nodes, {"nodelist", "nodelistreason"});
  bind(&JobRecord::node_count, {"nnodes", "allocnodes", "reqnodes", "nodes"});
  bind(&JobRecord::cpus, {"alloccpus", "ncpus", "reqcpus", "cpus"});
  bind(&JobRecord::allocated_tres, {"alloctres", "tresalloc"});
  bind(&JobRecord::requested_tres, {"reqtres"});
  bind(&JobRecord::gres_per_job, {"allocgres", "tresperjob"});
  bind(&JobRecord::gres_per_node, {"trespernode", "reqgres", "gres"});
  bind(&JobRecord::admin_comment, {"admincomment"});
  bind(&JobRecord::usage_tres, {"tresusageinmax", "tresusageintot", "tresusageinave"});
  bind(&JobRecord::failed_node, {"failednode"});
  return bindings;
}

bool HasResources(const Header& header) {
  return header.Has({"alloctres", "reqtres", "allocgres", "reqgres", "tresalloc", "trespernode", "tresperjob", "gres"});
}

Status CheckColumns(const Input& input, const Header& header, bool queue) {
  if (!HasResources(header)) {
    return UnusableError(input.name() +
                         (queue ? ": this squeue output has no GPU column; use 'scontrol show job -d' or squeue --json"
                                : ": this sacct output has no AllocTRES column, so it does not say which jobs had "
                                  "GPUs; see 'unidle audit --how-to-export'"));
  }
  if (!header.Has({"jobid", "jobidraw"})) {
    return UnusableError(input.name() +
                         ": this Slurm output has no JobID column, so jobs cannot be told from their steps");
  }
  if (!queue && !header.Has({"elapsed", "elapsedraw", "end"})) {
    return UnusableError(input.name() +
                         ": this sacct output has neither Elapsed nor End; see 'unidle audit --how-to-export'");
  }
  return {};
}

// Tells steps from jobs whose number a spreadsheet saved as "17.0". It does so to every number in the column, and
// sacct gives a step no user or partition.
class StepWatch {
 public:
  void See(JobRecord& job, const Input& input, Notes& notes) {
    const auto [number, fraction] = Cut(job.id, '.');
    if (!saw_plain_number_ && AllDigits(number) && AllDigits(fraction)) {
      if (ParseInteger(fraction) == 0 && !(job.user.empty() && job.partition.empty())) {
        job.id = number;
        last_mended_ = number;
      } else if (number != last_mended_) {
        notes.Warn("steps_without_jobs",
                   "some JobIDs are those of steps, which are not counted, and the file lacks their jobs; if a "
                   "spreadsheet added the decimals, export again",
                   input.At(input.line(), job.id));
      }
    } else {
      saw_plain_number_ |= AllDigits(job.id);
    }
    if (!job.id.empty() && IsDigit(job.id[0])) {
      (IsStep(job.id) ? saw_step_ : saw_job_) = true;
    }
  }

  [[nodiscard]] bool are_all() const { return saw_step_ && !saw_job_; }

 private:
  std::string last_mended_;
  bool saw_plain_number_ = false;
  bool saw_step_ = false;
  bool saw_job_ = false;
};

}  // namespace

bool IsSqueue(const Header& header) {
  return header.Has({"jobid"}) && header.Has({"nodelistreason", "tresalloc", "trespernode", "tresperjob", "st"});
}

bool IsSacct(const Header& header) {
  if (header.Has({"alloctres", "reqtres", "allocgres", "reqgres"})) {
    return true;
  }
  const bool counts_gpus =
      std::ranges::any_of(header.names, [](const std::string& name) { return name.contains("gpu"); });
  return !counts_gpus && header.line.contains("JobID") && header.Has({"state", "jobname", "elapsed", "elapsedraw"});
}

Status ReadJobTable(Input& input, const Header& header, Records& records) {
  const bool queue = IsSqueue(header);
  records.SetFormat(queue ? "squeue" : "sacct");
  UNIDLE_TRY(CheckColumns(input, header, queue));
  records.scheduler = Scheduler::kSlurm;

  const std::vector<Binding> bindings = Bind(header);
  JobRecord job{.origin = queue ? Origin::kQueue : Origin::kAccounting};
  const std::size_t runs_before = records.runs.size();
  StepWatch steps;
  const Status read = ReadRows(input, header, records, [&](const Row& row) {
    for (const auto& [field, column] : bindings) {
      job.*field = row[column];
    }
    steps.See(job, input, records.notes);
    if (job.nodes.starts_with('(')) {
      job.reason = std::exchange(job.nodes, "");
    }
    // Room for the whole file is reserved once, since growing by doubling would copy and hold it twice over.
    if (records.runs.size() == runs_before + 4096) {
      records.runs.reserve(records.runs.size() +
                           std::min<std::uint64_t>(input.stored_bytes() / (header.line.size() + 8), 4'000'000));
    }
    auto added = AddJob(job, records);
    job.reason = {};
    return added;
  });
  // Steps alone do not show that no job ran.
  if (!steps.are_all()) {
    records.has_queue_listing |= queue;
    records.has_job_history |= !queue;
    records.lacks_waits |= !queue && !(header.Has({"submit", "eligible"}) && header.Has({"start"}));
  }
  return read;
}

}  // namespace unidle::slurm
