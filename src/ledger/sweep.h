#pragma once

#include <map>
#include <vector>

#include "ledger/window.h"
#include "model/buckets.h"
#include "model/history.h"

namespace unidle {

// The GPU-hours of one node, or of one step of the timeline, that no run held.
struct FreeTime {
  Buckets buckets;
  HoldCauses held_back;
  double capacity = 0;
};

struct SweptBin : FreeTime {
  double overcommitted = 0;
  double occupied = 0;     // GPU-hours of cards that were at least partly allocated.
  double unusable = 0;     // Free GPU-hours that a typical task could not have used.
  double placed_free = 0;  // Free GPU-hours at moments when every run's nodes were known.
};

// What following the cluster's state through the window shows.
struct Sweep {
  std::vector<FreeTime> nodes;
  FreeTime pool;  // Capacity that has no nodes.
  std::vector<SweptBin> bins;
  std::vector<double> overcommitted_of_placement;  // GPU-hours.
  std::vector<double> overcommitted_of_unplaced;   // By run; empty if every run has its nodes.
  std::vector<double> stranded_during_placement;   // GPU-hours stranded on its node while it was there.
  std::map<Name, double> kept_out_by_partition;
  bool knows_fragmentation = false;
};

// Needs a history whose capacity is known.
Sweep SweepCluster(const History& history, const Bins& bins);

}  // namespace unidle
