#include "formats/assemble.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/escape.h"
#include "base/input_limits.h"
#include "base/text.h"
#include "formats/kubernetes/state_history.h"
#include "formats/merge.h"
#include "formats/place.h"

namespace unidle {
namespace {

bool IsRunaway(const Run& run) {
  if (run.outcome != Outcome::kRunning || !run.limit || !run.end) {
    return false;
  }
  const Duration elapsed = run.held().length() - run.suspended;
  return elapsed > 2 * *run.limit && elapsed > *run.limit + std::chrono::hours{24};
}

void DropRunaways(Records& records) {
  std::erase_if(records.runs, [&](const Run& run) {
    if (!IsRunaway(run)) {
      return false;
    }
    records.notes.Warn(
        "runaway_job",
        "records still 'running' far past their time limit are not billed; see 'sacctmgr show runawayjobs'", run.id);
    return true;
  });
}

void InferKinds(std::vector<Run>& runs, const Names& names) {
  std::vector<std::optional<Kind>> by_name(names.size());
  const auto kind_of = [&](Name name) {
    std::optional<Kind>& kind = by_name[IndexOf(name)];
    if (!kind) {
      kind = KindOf(names[name]);
    }
    return kind.value_or(Kind::kUnknown);
  };
  for (Run& run : runs) {
    for (const Name name : {run.name, run.partition, run.qos}) {
      if (run.kind == Kind::kUnknown) {
        run.kind = kind_of(name);
      }
    }
    if (run.kind == Kind::kUnknown) {
      run.kind = run.node_count > 1 && run.gpus > 0 ? Kind::kTraining : Kind::kBatch;
    }
  }
}

// Gives the stated nodes the names that the jobs use, busiest to largest. False if the jobs name too many.
bool NameStatedNodes(std::vector<int> sizes, History& history) {
  std::vector<std::pair<GpuUnits, std::uint32_t>> named(history.nodes.size());
  for (const Placement& placement : history.placements) {
    named[placement.node] = {std::max(named[placement.node].first, placement.gpus), placement.node};
  }
  std::erase_if(named, [](const auto& entry) { return entry.first == 0; });
  if (named.size() > sizes.size()) {
    return false;
  }
  std::ranges::sort(named, std::greater(), [&](const auto& entry) {
    return std::pair(entry.first, history.Text(history.nodes[entry.second].name));
  });
  // Nodes that only their events name ran no job, perhaps because they were down.
  std::set<std::string> idle;
  for (const Outage& outage : history.outages) {
    if (!history.FindNode(outage.node)) {
      idle.insert(history.Text(outage.node));
    }
  }
  if (named.size() + idle.size() > sizes.size()) {
    history.knows.node_events = false;
  } else {
    for (const std::string& name : idle) {
      named.emplace_back(0, history.NodeNamed(history.names->Find(name)));
    }
  }
  std::ranges::sort(sizes, std::greater());
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const std::uint32_t index =
        i < named.size() ? named[i].second : history.NodeNamed(history.names->Intern(fmt::format("(node {})", i + 1)));
    history.nodes[index].listed = true;
    history.nodes[index].AddCards(Name::kNone, sizes[i] * kGpu);
  }
  return true;
}

void ApplyStatedCapacity(const StatedCapacity& stated, History& history, Notes& notes) {
  if (!stated.gpus && stated.node_sizes.empty()) {
    return;
  }
  if (history.knows.capacity) {
    notes.Warn("capacity_overridden", "--gpus or --nodes takes the place of the node list in the input");
  }
  for (Node& node : history.nodes) {
    node.listed = false;
    node.gpus = 0;
    node.cards.clear();
  }
  history.knows.capacity = true;
  if (stated.gpus) {
    history.pooled_gpus = ToUnits(*stated.gpus);
  } else if (!NameStatedNodes(stated.node_sizes, history)) {
    for (const int size : stated.node_sizes) {
      history.pooled_gpus += size * kGpu;
    }
    notes.Warn("nodes_pooled", "the jobs ran on more nodes than --nodes gives, so only its total is used");
  }
}

// What a history and a snapshot have in common.
History Frame(const Records& records) {
  History history;
  history.names = records.names;
  for (const Node& node : records.nodes) {
    history.AddNode(node);
  }
  for (const auto& [name, alias] : records.node_aliases) {
    if (name != Name::kNone) {
      history.nodes[history.NodeNamed(name)].aliases.push_back(alias);
    }
  }
  history.quotas = records.quotas;
  history.scheduler = records.scheduler;
  history.knows.capacity = std::ranges::any_of(records.nodes, &Node::listed);
  history.knows.all_users = !records.lacks_users;
  history.knows.quotas = records.has_quotas;
  return history;
}

// GPUs are known if any run that started has a count, and Slurm was told to record them.
void JudgeGpuCounts(const Records& records, History& history, Notes& notes) {
  bool counted = false;
  bool uncounted = false;
  bool only_accounting = !history.runs.empty();
  for (const Run& run : history.runs) {
    only_accounting &= run.origin == Origin::kAccounting && run.counted_in != GpuCount::kUnknown;
    if (!run.start) {
      continue;
    }
    counted |= run.gpus > 0;
    uncounted |= run.counted_in == GpuCount::kUnknown;
    if (run.counted_in == GpuCount::kUnknown && run.origin == Origin::kQueue) {
      notes.Warn("gpus_not_listed", "squeue's TRES_PER_NODE misses jobs that used --gpus; use 'scontrol show job -d'",
                 run.id);
    }
  }
  const bool untracked = !counted && !records.slurm_tracks_gpus && only_accounting;
  if (untracked) {
    notes.Warn("gpus_not_tracked", "Slurm's accounting does not record GPUs; add gres/gpu to AccountingStorageTRES");
  }
  history.knows.gpu_counts = counted || !(untracked || uncounted);
  history.knows.all_users &= !uncounted;
}

void DateUndatedRuns(History& history, Notes& notes) {
  Time earliest = kDistantFuture;
  for (const Run& run : history.runs) {
    if (!run.undated && run.start) {
      earliest = std::min(earliest, *run.start);
    }
  }
  for (Run& run : history.runs) {
    if (run.start_assumed) {
      notes.Warn("start_assumed",
                 "jobs with no start time are taken to start when submitted, so their waits are unknown");
    }
    if (!run.undated) {
      continue;
    }
    notes.Warn("times_missing",
               "jobs with a duration and no time count toward totals, but have no place on a timeline");
    history.knows.dates = history.knows.capacity = false;
    run.eligible = {};
    if (run.start && earliest != kDistantFuture) {
      std::tie(run.start, run.end) = std::pair(earliest, earliest + run.held().length());
    }
  }
}

Result<History> MakeHistory(Records& records, const StatedCapacity& stated) {
  History history = Frame(records);
  history.runs = std::move(records.runs);
  history.outages = records.outages;
  history.failures = records.failures;
  history.reservations = records.reservations;
  history.queried = records.queried;
  if (records.telemetry->IsHistory()) {
    history.telemetry = records.telemetry;
  }
  history.knows.jobs = records.has_job_history;
  history.knows.waits = records.has_job_history && !records.lacks_waits;
  history.knows.node_events = records.has_node_events;
  std::erase_if(history.runs, [](const Run& run) { return run.undated && run.from_listing(); });
  UNIDLE_TRY(PlaceRuns(history, records.notes));
  ApplyStatedCapacity(stated, history, records.notes);
  DateUndatedRuns(history, records.notes);
  JudgeGpuCounts(records, history, records.notes);
  return history;
}

// What nodes say is in use, beyond the jobs listed, is held by someone whom the input does not name.
void AddUnlistedUse(History& now, Notes& notes) {
  std::vector<Placement> listed(now.nodes.size());
  for (const Placement& part : now.placements) {
    listed[part.node].gpus += part.gpus;
    listed[part.node].cpus += part.cpus;
    listed[part.node].memory_mib += part.memory_mib;
  }
  const bool has_jobs = now.knows.jobs;
  bool all_known = true;
  for (std::uint32_t i = 0; i < now.nodes.size(); ++i) {
    const NodeState& state = now.nodes[i].now;
    all_known &= state.used_gpus || now.nodes[i].gpus == 0;
    if (!state.used_gpus || (!state.use_stated && (has_jobs || now.telemetry))) {
      continue;
    }
    now.knows.jobs |= now.nodes[i].gpus > 0;
    Run run{.start = kSnapshotSpan.from,
            .end = kSnapshotSpan.to,
            .gpus = std::max<GpuUnits>(*state.used_gpus - listed[i].gpus, 0),
            .cpus = std::max(static_cast<float>(state.used_cpus) - listed[i].cpus, 0.0F),
            .memory_mib = std::max(static_cast<float>(state.used_memory_mib) - listed[i].memory_mib, 0.0F),
            .outcome = Outcome::kRunning,
            .origin = Origin::kTelemetry};
    if (run.gpus == 0 && run.cpus == 0) {
      continue;
    }
    all_known &= state.use_stated || run.gpus == 0;
    now.knows.gpu_counts |= run.gpus > 0;
    now.Place(run, std::vector{std::pair(i, run.gpus)});
    now.runs.push_back(std::move(run));
  }
  if (!all_known && !has_jobs && !now.telemetry) {
    notes.Warn(
        "use_not_listed",
        "the node list does not say how many GPUs are in use; add the jobs or pods, or use 'scontrol show node -d'");
  }
}

Result<History> MakeSnapshot(Records& records, const std::vector<Run>& runs, const StatedCapacity& stated) {
  History now = Frame(records);
  now.snapshot = true;
  if (records.telemetry->IsSnapshot()) {
    now.telemetry = records.telemetry;
  }
  for (const Run& original : runs) {
    if (original.outcome != Outcome::kRunning && original.outcome != Outcome::kPending) {
      continue;
    }
    Run& run = now.runs.emplace_back(original);
    if (run.start) {
      run.start = kSnapshotSpan.from;
    }
    if (run.eligible) {
      run.eligible = kSnapshotSpan.from;
    }
    run.submit = kSnapshotSpan.from;
    run.end = kSnapshotSpan.to;
    run.suspended = {};
  }
  for (Node& node : now.nodes) {
    node.lifetime = node.lifetime.to < records.queried.to && node.lifetime.to != kDistantFuture ? kNever : kAlways;
    if (node.now.down || node.now.unhealthy_gpus > 0 || (node.cloud && node.now.powered_off)) {
      now.outages.push_back({.node = node.name,
                             .gpus = node.now.down ? 0 : node.now.unhealthy_gpus,
                             .powered_off = node.now.powered_off});
    }
  }
  now.knows.jobs = records.has_queue_listing || records.has_job_history || !records.runs.empty();
  now.knows.waits = records.has_queue_listing;
  now.knows.node_events = true;
  // The history repeats these warnings for the same runs.
  Notes repeated;
  Notes& notes = records.has_job_history ? repeated : records.notes;
  UNIDLE_TRY(PlaceRuns(now, notes));
  JudgeGpuCounts(records, now, notes);
  AddUnlistedUse(now, notes);
  ApplyStatedCapacity(stated, now, notes);
  return now;
}

}  // namespace

Result<std::vector<int>> ParseNodeSizes(std::string_view text) {
  std::vector<int> sizes;
  const std::string lower = Lower(text);
  for (const std::string_view part : Split(lower, ',')) {
    const auto count = ParseInteger(Trim(Cut(part, 'x').first));
    const auto gpus = ParseInteger(Trim(Cut(part, 'x').second));
    if (!count || !gpus || *count < 1 || *gpus < 1 || *gpus > 1024 ||
        static_cast<std::size_t>(*count) + sizes.size() > limits::kNodes) {
      return InputError("--nodes " + Quoted(text) +
                        ": write COUNTxGPUS, such as 90x8 or 4x8,10x2, for at most 200,000 nodes");
    }
    sizes.insert(sizes.end(), static_cast<std::size_t>(*count), static_cast<int>(*gpus));
  }
  return sizes;
}

void FinishReading(Records& records) {
  kubernetes::RebuildFromStateMetrics(records);
  if (records.options.times.MixesAssumedZone()) {
    records.notes.Warn("timezone_assumed",
                       "times with no zone are read as UTC and may not line up with the rest; set --timezone");
  }
  if (records.telemetry->has_conflicting_untimed()) {
    records.notes.Warn(
        "repeated_scrapes",
        "several readings of one GPU have no times, so only the highest is used; export with timestamps");
  }
}

Result<Assembled> Assemble(Records& records, const StatedCapacity& stated) {
  FinishReading(records);
  const bool lists_present = std::ranges::any_of(records.runs, &Run::from_listing) || records.has_queue_listing ||
                             records.telemetry->IsSnapshot() ||
                             std::ranges::any_of(records.nodes, [](const Node& node) { return node.now.use_stated; });
  // A listing is the present as it was then, whatever later accounting says became of its jobs.
  std::vector<Run> listed;
  if (records.has_queue_listing && records.has_job_history) {
    std::ranges::copy_if(records.runs, std::back_inserter(listed), &Run::from_listing);
  }
  Notes repeated;
  MergeRuns(listed, *records.names, repeated);
  MergeRuns(records.runs, *records.names, records.notes);
  records.nodes = MergeNodes(std::move(records.nodes), *records.names);
  if (records.nodes.size() > limits::kNodes) {
    return InputError("the input names more than the limit of 200,000 nodes");
  }
  DropRunaways(records);
  InferKinds(records.runs, *records.names);

  const bool has_history = records.has_job_history || records.telemetry->IsHistory();
  Assembled assembled;
  if (lists_present || (!has_history && std::ranges::any_of(records.nodes, &Node::listed))) {
    assembled.snapshot = UNIDLE_TRY(
        MakeSnapshot(records, records.has_queue_listing && records.has_job_history ? listed : records.runs, stated));
  }
  if (has_history) {
    assembled.history = UNIDLE_TRY(MakeHistory(records, stated));
  }
  if (!assembled.history && !assembled.snapshot) {
    return InputError("the input has no jobs, nodes or GPU telemetry; see 'unidle audit --how-to-export'");
  }
  return assembled;
}

}  // namespace unidle
