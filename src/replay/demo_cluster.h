#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "replay/demo_workload.h"

namespace unidle::demo {

constexpr int kCpusPerNode = 64;

struct Machine {
  std::string name;
  int gpus = 8;
  bool research = false;
};

struct Fault {
  int node = 0;
  Span span;
  std::string reason;
};

struct Cluster {
  Span period;
  std::vector<Machine> machines;
  std::vector<Job> jobs;
  std::vector<Fault> faults;
};

// Makes up a cluster and runs its jobs under backfill with common flaws: it spreads jobs over nodes, lets CPU jobs
// fill GPU nodes, and keeps two partitions apart. One node is faulty.
Cluster MakeCluster(int gpus, int days, std::uint64_t seed);

}  // namespace unidle::demo
