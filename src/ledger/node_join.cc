#include "ledger/node_join.h"

#include <algorithm>
#include <list>

#include "ledger/strays.h"

namespace unidle {
namespace {

// A recorded run's part on the node.
struct Tenant {
  std::uint32_t run = 0;
  Span held;
  GpuUnits gpus = 0;
  GpuUnits unclaimed = 0;  // In this round.
  std::vector<Slot> slots;
  std::vector<std::pair<std::size_t, Claim>> claims;  // In this round, by sensor.
  std::vector<std::pair<std::size_t, Lane>> lanes;    // With the sensor that each followed last.
};

// One device of the node.
struct Sensor {
  const Device* device;
  const Card* card;
  Name uuid;
  FrameReader reader;
  StrayTracker strays;
  std::vector<Span> partitioned;           // While a card has MIG instances, they speak for it.
  std::vector<std::uint32_t> last_joined;  // The labels that last matched a running job.
  Time last_busy = kDistantPast;
  bool in_round = false;
  bool claimed = false;

  [[nodiscard]] const Frame& frame() const { return reader.frame(); }
  [[nodiscard]] bool busy() const { return frame().kernel >= kAnyKernel; }
  [[nodiscard]] bool spare() const { return in_round && !claimed; }
};

struct JoinCounts {
  std::int64_t by_label = 0;
  std::int64_t outside_run = 0;  // Labelled with a known job that was not running then.
  std::int64_t ambiguous = 0;
  std::int64_t split = 0;
  std::int64_t busy_unowned = 0;
  std::int64_t rounds = 0;
};

struct JoinContext {
  History& history;
  const HolderIndex& holders;
  const Bins& bins;
  const RunFilter& selected;
  Usage& usage;
  bool shows_allocation = false;
  bool has_unplaced_runs = false;  // Any busy GPU could be theirs.
  JoinCounts counts;
};

class NodeJoin {
 public:
  NodeJoin(JoinContext& context, std::uint32_t node, const std::vector<std::uint32_t>& devices,
           std::vector<Tenant> tenants)
      : context_(context), node_(node), waiting_(std::move(tenants)) {
    const History& history = context.history;
    const Telemetry& telemetry = *history.telemetry;
    std::ranges::sort(waiting_, std::greater(),
                      [&](const Tenant& tenant) { return std::tie(tenant.held, history.runs[tenant.run].id); });
    sensors_.reserve(devices.size());
    for (const std::uint32_t index : devices) {
      const Device& device = telemetry.devices()[index];
      const Card& card = telemetry.cards()[device.card];
      // An instance with no activity of its own adds nothing to a card that has.
      const auto whole = card.devices.find("");
      if (device.is_instance && !KernelMetric(device) && whole != card.devices.end() &&
          KernelMetric(telemetry.devices()[whole->second]) == Metric::kEngineActive) {
        continue;
      }
      sensors_.push_back({&device,
                          &card,
                          history.names->Find(card.uuid),
                          FrameReader(telemetry, device, history.snapshot),
                          StrayTracker(context.history, Target(0), context.selected, index),
                          {}});
    }
    // A card's own device comes just before its instances.
    Sensor* whole = nullptr;
    for (Sensor& sensor : sensors_) {
      if (!sensor.device->is_instance) {
        whole = &sensor;
      } else if (whole != nullptr && whole->card == sensor.card) {
        whole->partitioned.push_back(history.snapshot ? kAlways : SampledSpan(telemetry, *sensor.device));
      }
    }
  }

  void Run() {
    while (StartRound()) {
      // Busy GPUs go first, so that a label on more GPUs than its job holds cannot hide the job's work.
      for (const bool busy : {true, false}) {
        for (std::size_t i = 0; i < sensors_.size(); ++i) {
          if (sensors_[i].in_round && sensors_[i].busy() == busy) {
            ClaimByLabelOrIndex(i);
          }
        }
      }
      const GpuUnits undecided = ClaimByNode();
      for (Tenant& tenant : active_) {
        Feed(tenant);
      }
      FinishRound(undecided);
    }
    now_ = kDistantFuture;
    Retire();
    for (Sensor& sensor : sensors_) {
      sensor.strays.Close();
    }
  }

 private:
  [[nodiscard]] Lane::Target Target(std::size_t run) const { return {&context_.usage, &context_.bins, run, node_}; }

  void Retire() {
    for (Tenant& tenant : active_) {
      if (tenant.held.to > now_) {
        continue;
      }
      last_end_ = std::max(last_end_, tenant.held.to);
      for (auto& [sensor, lane] : tenant.lanes) {
        lane.Close();
      }
    }
    active_.remove_if([&](const Tenant& tenant) { return tenant.held.to <= now_; });
  }

  // A round is one frame of each device that was sampled at about the same moment.
  bool StartRound() {
    now_ = kDistantFuture;
    Duration slack{};
    for (const Sensor& sensor : sensors_) {
      if (!sensor.reader.done() && sensor.frame().time < now_) {
        std::tie(now_, slack) = std::pair(sensor.frame().time, sensor.frame().interval / 2);
      }
    }
    if (now_ == kDistantFuture) {
      return false;
    }
    for (Sensor& sensor : sensors_) {
      sensor.in_round = !sensor.reader.done() && (sensor.frame().time == now_ || sensor.frame().time < now_ + slack);
      sensor.claimed = false;
      if (sensor.in_round && std::ranges::any_of(sensor.partitioned, [&](Span span) { return span.Contains(now_); })) {
        sensor.in_round = false;
        sensor.strays.Close();
        sensor.reader.Advance();
      }
    }
    for (; !waiting_.empty() && waiting_.back().held.from <= now_; waiting_.pop_back()) {
      active_.push_back(std::move(waiting_.back()));
    }
    Retire();
    for (Tenant& tenant : active_) {
      tenant.unclaimed = tenant.gpus;
      tenant.claims.clear();
    }
    ++context_.counts.rounds;
    return true;
  }

  [[nodiscard]] bool IsLabelled(const Sensor& sensor, const Tenant& tenant) const {
    return std::ranges::any_of(sensor.frame().holders, [&](std::uint32_t holder) {
      return std::ranges::binary_search(context_.holders.RunsOf(holder), tenant.run);
    });
  }

  // Whether a label names a job of the history, whose own record then says when it held the GPU.
  [[nodiscard]] bool NamesRecordedJob(const Sensor& sensor) const {
    return std::ranges::any_of(sensor.frame().holders, [&](std::uint32_t holder) {
      return std::ranges::any_of(context_.holders.RunsOf(holder),
                                 [&](std::uint32_t run) { return !context_.history.runs[run].from_listing(); });
    });
  }

  // Where labels do name the recorded jobs, one that names another job rules the recorded ones out.
  [[nodiscard]] bool IsAnotherJobs(const Sensor& sensor) const {
    return context_.holders.any_match() && !sensor.frame().holders.empty() &&
           sensor.frame().holders != sensor.last_joined && !NamesRecordedJob(sensor);
  }

  void ClaimByLabelOrIndex(std::size_t index) {
    Sensor& sensor = sensors_[index];
    owners_.clear();
    Name group = Name::kNone;
    for (Tenant& tenant : active_) {
      if (!IsLabelled(sensor, tenant)) {
        continue;
      }
      owners_.push_back(&tenant);
      if (!tenant.slots.empty() && context_.history.runs[tenant.run].holds_for_fractions) {
        group = tenant.slots[0].card;
      }
    }
    const bool labelled = !owners_.empty();
    context_.counts.by_label += labelled ? 1 : 0;
    if (labelled) {
      sensor.last_joined = sensor.frame().holders;
    }
    const auto on_card = [&](const Slot& slot) {
      if (slot.card != Name::kNone) {
        return slot.card == group || slot.card == sensor.uuid;
      }
      return slot.index >= 0 && slot.index == sensor.card->index && !sensor.device->is_instance &&
             (!labelled || slot.gpus < kGpu);
    };
    for (Tenant& tenant : active_) {
      if (std::ranges::any_of(tenant.slots, on_card) && std::ranges::count(owners_, &tenant) == 0) {
        owners_.push_back(&tenant);
      }
    }
    if (!owners_.empty()) {
      Share(index, false);
    }
  }

  // Gives the sensor's frame to `owners_`, each by what it holds of the device.
  void Share(std::size_t index, bool only_if_idle) {
    Sensor& sensor = sensors_[index];
    const GpuUnits share = sensor.device->share;
    const auto holding = [&](const Tenant* tenant) {
      return std::min({share, tenant->unclaimed, tenant->slots.empty() ? share : tenant->slots[0].gpus});
    };
    GpuUnits total = 0;
    for (const Tenant* tenant : owners_) {
      total += holding(tenant);
    }
    // A label on more GPUs than the job was given marks one that it uses without holding.
    if (total == 0) {
      return;
    }
    sensor.claimed = true;
    const double fill = static_cast<double>(total) / static_cast<double>(share);
    context_.counts.split += owners_.size() > 1 || fill < 1 ? 1 : 0;
    for (Tenant* tenant : owners_) {
      const GpuUnits held = holding(tenant);
      tenant->unclaimed -= held;
      if (held > 0) {
        tenant->claims.emplace_back(index,
                                    Claim{ToGpus(held) / std::max(fill, 1.0), 1 / std::min(fill, 1.0), only_if_idle});
      }
    }
  }

  // Returns the GPUs that recorded runs hold somewhere among the unclaimed ones.
  GpuUnits ClaimByNode() {
    GpuUnits needed = 0;
    int tenants = 0;
    for (const Tenant& tenant : active_) {
      needed += tenant.unclaimed;
      tenants += tenant.unclaimed > 0 ? 1 : 0;
    }
    if (needed == 0) {
      return 0;
    }
    candidates_.clear();
    GpuUnits unsampled = context_.history.nodes[node_].gpus;
    bool all_quiet = true;
    for (std::size_t i = 0; i < sensors_.size(); ++i) {
      const Sensor& sensor = sensors_[i];
      if (sensor.in_round && (sensor.claimed || sensor.frame().kernel)) {
        unsampled -= sensor.device->share;
      }
      if (!sensor.spare() || !sensor.frame().kernel || IsAnotherJobs(sensor)) {
        continue;
      }
      candidates_.push_back(i);
      all_quiet &= sensor.frame().kernel < kQuietKernel;
    }
    // Busy GPUs come first, then those that were busy last, then those that hold memory.
    std::ranges::sort(candidates_, std::greater(), [&](std::size_t i) {
      return std::tuple(sensors_[i].busy(), sensors_[i].last_busy, sensors_[i].frame()[Metric::kMemoryUsedMib],
                        sensors_.size() - i);
    });
    GpuUnits before_last_busy = 0;
    for (std::size_t i = 1; i < candidates_.size() && sensors_[candidates_[i]].busy(); ++i) {
      before_last_busy += sensors_[candidates_[i - 1]].device->share;
    }
    const bool decided = tenants == 1 ? before_last_busy < needed : all_quiet && unsampled <= 0;
    if (!decided) {
      context_.counts.ambiguous += candidates_.empty() ? 0 : 1;
      return needed;
    }
    auto next = candidates_.begin();
    for (Tenant& tenant : active_) {
      owners_.assign(1, &tenant);
      // A quiet GPU is the run's only if the run cannot be on GPUs that were not sampled instead.
      for (; next != candidates_.end() &&
             tenant.unclaimed > (sensors_[*next].busy() ? 0 : std::max<GpuUnits>(unsampled, 0));
           ++next) {
        Share(*next, tenants > 1);
      }
    }
    return 0;
  }

  void Feed(Tenant& tenant) {
    const auto claimed = [&](std::size_t sensor) {
      return std::ranges::any_of(tenant.claims, [&](const auto& claim) { return claim.first == sensor; });
    };
    for (const auto& [sensor, claim] : tenant.claims) {
      auto lane = std::ranges::find(tenant.lanes, sensor, [](const auto& entry) { return entry.first; });
      // A run that turns out to be on another GPU than was assumed keeps its lane.
      if (lane == tenant.lanes.end()) {
        lane = std::ranges::find_if(
            tenant.lanes, [&](const auto& entry) { return sensors_[entry.first].in_round && !claimed(entry.first); });
      }
      if (lane == tenant.lanes.end()) {
        Lane::Target target = Target(tenant.run);
        target.selected = context_.selected(context_.history.runs[tenant.run]);
        lane = tenant.lanes.emplace(lane, sensor, Lane(target, tenant.held));
      }
      lane->first = sensor;
      lane->second.Add(sensors_[sensor].frame(), sensors_[sensor].frame().span, claim);
    }
  }

  // `undecided` GPUs among the unclaimed ones belong to recorded runs, and must not be counted a second time.
  StrayReason JudgeUnclaimed(const Sensor& sensor, GpuUnits& undecided) {
    // A label that outlives its job, or is on more GPUs than the job holds, tells nothing.
    const bool labelled = !sensor.frame().holders.empty() && sensor.frame().holders != sensor.last_joined;
    // One whose job never ran at the time points to clocks that disagree, and the job's record already counts the GPU.
    if (labelled && NamesRecordedJob(sensor)) {
      ++context_.counts.outside_run;
      return StrayReason::kNone;
    }
    if (!context_.shows_allocation) {
      return StrayReason::kSampled;
    }
    // A sample taken at the very end of a run is still that run's.
    if ((!labelled && (!sensor.busy() || now_ == last_end_)) || context_.has_unplaced_runs) {
      return StrayReason::kNone;
    }
    if (undecided > 0 && !IsAnotherJobs(sensor)) {
      undecided -= sensor.device->share;
      return StrayReason::kNone;
    }
    context_.counts.busy_unowned += labelled ? 0 : 1;
    context_.counts.split += sensor.frame().holders.size() > 1 ? 1 : 0;
    return labelled ? StrayReason::kLabelled : StrayReason::kBusy;
  }

  void FinishRound(GpuUnits undecided) {
    const Span clear{last_end_, waiting_.empty() ? kDistantFuture : waiting_.back().held.from};
    for (Sensor& sensor : sensors_) {
      if (!sensor.in_round) {
        continue;
      }
      const Frame& frame = sensor.frame();
      AddActivity(frame, 1, ToGpus(sensor.device->share) * Hours(frame.span.Within(context_.bins.window()).length()),
                  context_.usage.sampled);
      if (sensor.busy()) {
        sensor.last_busy = now_;
      }
      if (sensor.claimed || (undecided > 0 && !IsAnotherJobs(sensor))) {
        sensor.strays.Close();
      }
      if (!sensor.claimed) {
        sensor.strays.Add(frame, frame.span.Within(clear), JudgeUnclaimed(sensor, undecided));
      }
      sensor.reader.Advance();
    }
  }

  JoinContext& context_;
  std::uint32_t node_;
  std::vector<Tenant> waiting_;  // The next to start is last.
  std::list<Tenant> active_;
  std::vector<Sensor> sensors_;
  std::vector<Tenant*> owners_;
  std::vector<std::size_t> candidates_;
  Time now_;
  Time last_end_ = kDistantPast;
};

void Report(const JoinContext& context, Notes& notes) {
  const JoinCounts& counts = context.counts;
  if (counts.ambiguous * 100 > counts.rounds || context.has_unplaced_runs) {
    notes.Warn(
        "telemetry_ambiguous",
        "samples with no job label or GPU index cannot be given to jobs that share a node; those jobs are unmeasured");
  }
  if (counts.outside_run * 4 > counts.by_label) {
    notes.Warn("telemetry_misaligned", "many samples name jobs that were not running at the time; check --timezone");
  }
  if (counts.split > 0) {
    notes.Warn("shared_gpu_estimate", "a shared GPU counts once, and its split among the jobs on it is an estimate");
  }
  if (counts.busy_unowned > 0) {
    notes.Warn("unowned_kernels", "GPUs ran kernels with no known job; that time counts as allocated, to nobody");
  }
  if (!context.shows_allocation) {
    notes.Warn("allocation_assumed",
               "the input does not say which GPUs were allocated, so every sampled GPU counts as allocated");
  }
}

}  // namespace

void JoinTelemetry(History& history, const std::vector<std::vector<std::uint32_t>>& devices_on,
                   const HolderIndex& holders, const Bins& bins, const RunFilter& selected, Usage& usage,
                   Notes& notes) {
  JoinContext context{history, holders, bins, selected, usage};
  context.shows_allocation = history.knows.jobs || !history.runs.empty() || history.telemetry->ShowsAllocation();
  std::vector<std::vector<std::pair<std::uint32_t, GpuUnits>>> parts_on(devices_on.size());
  for (std::uint32_t i = 0; i < history.runs.size(); ++i) {
    const Run& run = history.runs[i];
    if ((run.gpus == 0 && !run.holds_for_fractions) || run.held().empty()) {
      continue;
    }
    context.has_unplaced_runs |= run.placement_count == 0;
    for (const Placement& part : history.PlacementsOf(run)) {
      parts_on[part.node].emplace_back(i, part.gpus);
    }
  }
  for (std::uint32_t node = 0; node < devices_on.size(); ++node) {
    if (devices_on[node].empty()) {
      continue;
    }
    std::vector<Tenant> tenants;
    for (const auto& [index, gpus] : parts_on[node]) {
      Tenant& tenant = tenants.emplace_back(Tenant{.run = index, .held = history.runs[index].held(), .gpus = gpus});
      std::ranges::copy_if(history.runs[index].slots(), std::back_inserter(tenant.slots), [&](const Slot& slot) {
        return (slot.node == history.nodes[node].name || slot.node == Name::kNone) &&
               (slot.index >= 0 || slot.card != Name::kNone);
      });
    }
    NodeJoin(context, node, devices_on[node], std::move(tenants)).Run();
  }
  Report(context, notes);
}

}  // namespace unidle
