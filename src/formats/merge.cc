#include "formats/merge.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <tuple>

#include "base/radix_sort.h"
#include "base/text.h"
#include "formats/slurm/job_record.h"

namespace unidle {
namespace {

bool HasStart(const Run& run) { return run.start && !run.undated && !run.start_assumed; }

void AbsorbDetail(RunDetail& kept, const RunDetail& other) {
  const auto measured = [](const RunDetail& detail) {
    return std::ranges::any_of(detail.slots, [](const Slot& slot) { return slot.mean_kernel.has_value(); });
  };
  if (kept.slots.empty() || (measured(other) && !measured(kept))) {
    kept.slots = other.slots;
  }
  kept.peak_kernel = std::max(kept.peak_kernel, other.peak_kernel);
  kept.least_gpus = std::max(kept.least_gpus, other.least_gpus);
  if (!kept.ready) {
    kept.ready = other.ready;
  }
  if (kept.failed_node == Name::kNone) {
    kept.failed_node = other.failed_node;
  }
}

using ByTime = std::multimap<std::pair<std::string, Maybe<Time>>, Run*>;

class RunMerger {
 public:
  explicit RunMerger(Names& names) : names_(names) {}

  // Leaves one run for each that the group describes, and marks the others by clearing their ids.
  void Merge(std::vector<Run*>& group) {
    std::ranges::sort(group, [&](const Run* a, const Run* b) { return Rank(*a) > Rank(*b); });
    std::vector<Run*> kept;
    ByTime by_time;
    for (Run* run : group) {
      // A large group is an id that a table uses over and over; only runs with a time in common can match.
      constexpr std::size_t kSmallGroup = 64;
      const std::pair key(run->id, run->submit ? run->submit : run->start);
      if (group.size() > kSmallGroup) {
        kept.clear();
        for (auto [at, end] = by_time.equal_range(key); at != end && kept.size() < kSmallGroup; ++at) {
          kept.push_back(at->second);
        }
      }
      const auto same =
          std::ranges::find_if(kept, [&](const Run* other) { return other->id == run->id && SameRun(*other, *run); });
      if (same == kept.end()) {
        kept.push_back(run);
        by_time.emplace(key, run);
      } else {
        Absorb(**same, *run);
        run->id.clear();
      }
    }
    WaitOnce(by_time);
    for (auto& [run, parts] : std::exchange(parts_, {})) {
      JoinParts(*run, parts);
    }
  }

  std::vector<Run> TakeExtra() { return std::move(extra_); }
  [[nodiscard]] std::int64_t repeats() const { return repeats_; }

 private:
  using Parts = std::map<std::pair<std::string, int>, Run>;  // By node and GPU index.

  // Of the runs that share a submit time, each waits only from the end of the one before.
  static void WaitOnce(const ByTime& runs) {
    std::vector<Run*> ordered;
    for (const auto& [key, run] : runs) {
      ordered.push_back(run);
    }
    std::ranges::sort(ordered, {}, [](const Run* run) { return std::tie(run->id, run->submit, run->start); });
    for (std::size_t i = 1; i < ordered.size(); ++i) {
      const Run& before = *ordered[i - 1];
      Run& run = *ordered[i];
      if (before.id == run.id && before.cluster == run.cluster && before.submit == run.submit && run.eligible) {
        run.eligible = std::max(run.eligible, before.end);
      }
    }
  }

  // The record that knows most comes first. The later terms only make the order total.
  [[nodiscard]] auto Rank(const Run& run) const
      -> std::tuple<bool, bool, bool, bool, int, Maybe<Time>, Maybe<Time>, bool, GpuUnits, Outcome, Maybe<Time>,
                    Maybe<Time>, std::string> {
    return {!run.undated && !run.start_assumed,
            !run.is_open(),
            static_cast<bool>(run.start),
            static_cast<bool>(run.submit),
            -static_cast<int>(run.origin),
            run.end,
            run.start,
            run.counted_in != GpuCount::kUnknown,
            run.gpus,
            run.outcome,
            run.submit,
            run.eligible,
            names_[run.cluster] + names_[run.nodes] + names_[run.user] + names_[run.account] + names_[run.partition] +
                names_[run.name]};
  }

  [[nodiscard]] Parts::key_type PartKey(const Run& run) const {
    return {names_[run.nodes], run.slots().empty() ? -1 : run.slots()[0].index};
  }

  void Absorb(Run& kept, const Run& other) {
    const auto is_part = [&](const Run& run) {
      return run.origin == Origin::kTable && run.start && PartKey(run) != Parts::key_type("", -1);
    };
    if (is_part(kept) && is_part(other)) {
      Parts& parts = parts_[&kept];
      parts.try_emplace(PartKey(kept), kept);
      if (parts.try_emplace(PartKey(other), other).second) {
        return;
      }
    }
    repeats_ += other.origin == kept.origin ? 1 : 0;
    Complete(kept, other);
  }

  // Rows of one run that differ in node or GPU index are its parts. Parts with times of their own stay apart.
  void JoinParts(Run& run, const Parts& parts) {
    if (parts.size() < 2) {
      return;
    }
    std::vector<Slot> slots;
    std::set<std::string> hosts;
    const Span held = run.held();
    run.gpus = 0;
    for (const auto& [key, part] : parts) {
      if (part.held() != held) {
        extra_.push_back(part);
        continue;
      }
      if (part.slots().empty()) {
        slots.push_back({.node = part.node_count == 1 ? part.nodes : Name::kNone, .gpus = part.gpus});
      }
      slots.insert(slots.end(), part.slots().begin(), part.slots().end());
      run.gpus += part.gpus;
      if (!key.first.empty()) {
        hosts.insert(key.first);
      }
    }
    run.nodes = names_.Intern(Join({hosts.begin(), hosts.end()}, ","));
    run.node_count = static_cast<std::uint32_t>(hosts.size());
    run.Detail().slots = std::move(slots);
  }

  Names& names_;
  std::map<Run*, Parts> parts_;
  std::vector<Run> extra_;
  std::int64_t repeats_ = 0;
};

// A waiting array's record stands for its tasks, less those that a later export shows on their own.
void CountArrayTasks(std::vector<Run>& runs) {
  std::map<std::string, std::vector<std::int64_t>, std::less<>> own_records;
  std::map<std::string, std::int64_t> running;
  std::vector<Run*> arrays;
  for (Run& run : runs) {
    if (const auto range = slurm::ArrayRange::Parse(run.id)) {
      own_records[std::string(range->job)];
      arrays.push_back(&run);
    }
  }
  if (arrays.empty()) {
    return;
  }
  for (const Run& run : runs) {
    const auto [job, task] = Cut(run.id, '_');
    if (const auto found = own_records.find(job); found != own_records.end() && AllDigits(task)) {
      found->second.push_back(ParseInteger(task).value_or(0));
      running[found->first] += run.outcome == Outcome::kRunning ? 1 : 0;
    }
  }
  for (auto& [job, tasks] : own_records) {
    std::ranges::sort(tasks);
    tasks.erase(std::unique(tasks.begin(), tasks.end()), tasks.end());
  }
  // Exports from different moments show one array with different ranges; the one with fewest tasks is the latest.
  const auto rank = [](const Run* run) {
    return std::tuple(run->is_open(), slurm::ArrayRange::Parse(run->id).value_or(slurm::ArrayRange()).Count(), run->id);
  };
  std::ranges::sort(arrays, {}, rank);
  std::set<std::string> counted;
  for (Run* run : arrays) {
    const slurm::ArrayRange range = slurm::ArrayRange::Parse(run->id).value_or(slurm::ArrayRange());
    const std::string job(range.job);
    std::int64_t count = range.Count() - std::ranges::count_if(own_records[job],
                                                               [&](std::int64_t task) { return range.Contains(task); });
    if (range.throttle > 0) {
      count = std::min(count, std::max<std::int64_t>(range.throttle - running[job], 1));
    }
    if (range.throttle > 0 && running[job] >= range.throttle) {
      run->eligible = {};
    }
    if (!counted.insert(job).second && run->is_open()) {
      count = 0;
    }
    run->copies = static_cast<std::uint32_t>(std::clamp<std::int64_t>(count, 0, 4'000'000));
  }
}

// An export with JobIDRaw alone knows an array task only by its number, which the queue ties to its usual id.
void NameTasksByQueue(std::vector<Run>& runs) {
  std::map<std::string, std::string> usual_ids;
  for (const Run& run : runs) {
    if (run.origin == Origin::kQueue && run.raw_id != 0 && !AllDigits(run.id) && !run.id.contains('[')) {
      usual_ids[std::to_string(run.raw_id)] = run.id;
    }
  }
  for (Run& run : usual_ids.empty() ? std::span<Run>() : std::span(runs)) {
    if (const auto usual = usual_ids.find(run.id); usual != usual_ids.end() && run.raw_id != 0) {
      run.id = usual->second;
    }
  }
}

void MergeNode(Node& kept, const Node& other) {
  kept.partitions.insert(kept.partitions.end(), other.partitions.begin(), other.partitions.end());
  kept.aliases.insert(kept.aliases.end(), other.aliases.begin(), other.aliases.end());
  if (!other.listed) {
    return;
  }
  if (!kept.cpus) {
    kept.cpus = other.cpus;
  }
  if (!kept.memory_mib) {
    kept.memory_mib = other.memory_mib;
  }
  kept.cloud |= other.cloud;
  kept.now.down |= other.now.down;
  // Metrics know when a node came and went; a list of nodes knows at most when it came.
  if (other.lifetime.to != kDistantFuture) {
    kept.lifetime = kept.lifetime.to == kDistantFuture ? other.lifetime : std::min(kept.lifetime, other.lifetime);
  }
}

}  // namespace

bool SameRun(const Run& a, const Run& b) {
  if (a.cluster != b.cluster && a.cluster != Name::kNone && b.cluster != Name::kNone) {
    return false;
  }
  // A table lists a restart, and `sacct -T` the next part of a run, under the first submit time.
  const bool restarted = !a.from_listing() && !b.from_listing() && HasStart(a) && HasStart(b) &&
                         a.held().Within(b.held()).empty() && a.start != b.start;
  if (a.submit && b.submit) {
    return a.submit == b.submit && !restarted;
  }
  if (HasStart(a) && HasStart(b)) {
    return a.start == b.start;
  }
  return a.is_open() || b.is_open() || a.held().length() == b.held().length();
}

void Complete(Run& kept, const Run& other) {
  for (Name Run::* field : {&Run::cluster, &Run::name, &Run::user, &Run::account, &Run::partition, &Run::qos,
                            &Run::reservation, &Run::nodes, &Run::gpu_model}) {
    if (kept.*field == Name::kNone) {
      kept.*field = other.*field;
    }
  }
  if (kept.wanted_model == Name::kNone && other.from_listing()) {
    kept.wanted_model = other.wanted_model;
  }
  if (!kept.submit) {
    std::tie(kept.submit, kept.eligible) = std::pair(other.submit, other.undated ? kept.eligible : other.eligible);
  }
  if (!kept.limit) {
    kept.limit = other.limit;
  }
  if (kept.raw_id == 0) {
    kept.raw_id = other.raw_id;
  }
  if (kept.kind == Kind::kUnknown) {
    kept.kind = other.kind;
  }
  if (kept.outcome == Outcome::kUnknown && !other.is_open()) {
    kept.outcome = other.outcome;
  }
  kept.wait_reason = std::max(kept.wait_reason, other.wait_reason);
  // The queue knows what a waiting job asks for, and pod objects know fractions that their metrics lack.
  if (other.gpus > 0 && (kept.gpus == 0 || other.origin == Origin::kPodList)) {
    std::tie(kept.gpus, kept.counted_in, kept.cpus, kept.memory_mib) =
        std::tuple(other.gpus, other.counted_in, other.cpus, other.memory_mib);
  } else if (kept.counted_in == GpuCount::kUnknown) {
    kept.counted_in = other.counted_in;
  }
  if (other.outcome == Outcome::kPending && other.from_listing() && !other.eligible &&
      kept.outcome == Outcome::kPending) {
    kept.eligible = {};
  }
  if (other.detail) {
    AbsorbDetail(kept.Detail(), *other.detail);
  }
}

void MergeRuns(std::vector<Run>& runs, Names& names, Notes& notes) {
  struct Key {
    std::uint32_t hash;
    std::uint32_t run;
  };
  NameTasksByQueue(runs);
  std::vector<Key> keys(runs.size());
  for (std::uint32_t i = 0; i < runs.size(); ++i) {
    keys[i] = {static_cast<std::uint32_t>(std::hash<std::string>()(runs[i].id)), i};
  }
  RadixSort(keys, [](const Key& key) { return key.hash; });

  RunMerger merger(names);
  std::vector<Run*> group;
  for (std::size_t first = 0, last = 0; first < keys.size(); first = last) {
    while (last < keys.size() && keys[last].hash == keys[first].hash) {
      ++last;
    }
    if (last - first == 1) {
      continue;
    }
    group.clear();
    for (const Key& key : std::span(keys).subspan(first, last - first)) {
      group.push_back(&runs[key.run]);
    }
    merger.Merge(group);
  }
  for (Run& run : merger.TakeExtra()) {
    runs.push_back(std::move(run));
  }
  CountArrayTasks(runs);
  std::erase_if(runs, [](const Run& run) { return run.id.empty() || run.copies == 0; });
  for (std::int64_t i = 0; i < merger.repeats(); ++i) {
    notes.Warn("duplicate_records", "records that repeat another were counted once");
  }
}

std::vector<Node> MergeNodes(std::vector<Node> nodes, const Names& names) {
  const auto rank = [&](const Node& node) {
    return std::tuple(node.listed, node.offers.size(), node.gpus, node.now.use_stated, node.now.used_memory_mib,
                      node.now.used_cpus, node.now.used_gpus, node.cpus, node.memory_mib, ModelLabel(node, names));
  };
  std::ranges::sort(nodes, [&](const Node& a, const Node& b) {
    return a.name == b.name ? rank(a) > rank(b) : names[a.name] < names[b.name];
  });
  std::vector<Node> merged;
  for (Node& node : nodes) {
    if (!merged.empty() && merged.back().name == node.name) {
      MergeNode(merged.back(), node);
    } else {
      merged.push_back(std::move(node));
    }
  }
  for (Node& node : merged) {
    std::ranges::sort(node.offers, {}, [&](const CardSet& offer) { return std::string_view(names[offer.model]); });
    std::ranges::sort(node.partitions, {}, [&](Name name) { return std::string_view(names[name]); });
    node.partitions.erase(std::unique(node.partitions.begin(), node.partitions.end()), node.partitions.end());
  }
  return merged;
}

}  // namespace unidle
