#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "placement/fleet.h"
#include "replay/sharing.h"
#include "replay/site.h"
#include "replay/workload.h"

namespace unidle::replay {

struct Shaped {
  placement::Gang gang;
  std::optional<Footprint> footprint;  // For a job that the scenario puts on part of a card.
};

// Works out what a recorded run asks of the scenario's nodes.
class Shaper {
 public:
  // Adds reaches to the fleet.
  Shaper(const Workload& workload, const Site& site, const Scenario& scenario, placement::Fleet& fleet);

  // `gpus` stands in for the run's own count.
  [[nodiscard]] Shaped Shape(const Task& task, GpuUnits gpus) const;

 private:
  using ReachKey = std::tuple<Name, Name, Name, bool, Name>;
  struct Reach {
    placement::ReachId id = placement::kEverywhere;
    placement::MigShape mig = placement::MigShape::kNone;  // Where the run's GPU type is an instance that is on offer.
    std::optional<double> least_card_mib;
    int card_slices = 0;                                                 // Of the first kind that can be cut.
    std::vector<std::pair<placement::MachineSpec, std::size_t>> builds;  // Largest first, with their counts.
  };

  [[nodiscard]] ReachKey KeyOf(const Run& run) const;
  [[nodiscard]] Reach FindReach(const Run& run, placement::Fleet& fleet) const;
  [[nodiscard]] std::vector<GpuUnits> RecordedSplit(const Run& run, GpuUnits gpus) const;
  [[nodiscard]] static std::vector<GpuUnits> FewestNodes(const Run& run, GpuUnits gpus, const Reach& reach);
  [[nodiscard]] placement::Gang GangOf(const Run& run, const std::vector<GpuUnits>& parts, const Reach& reach) const;
  void Share(const Task& task, const Reach& reach, Shaped& shaped) const;

  const Workload& workload_;
  const Site& site_;
  const Scenario& scenario_;
  placement::Fleet empty_{{}};
  std::map<ReachKey, Reach> reaches_;
};

}  // namespace unidle::replay
