#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/buckets.h"

// A small cluster in whole seconds, and its ledger worked out one second and one job at a time.
namespace unidle::reference {

struct Node {
  int gpus = 0;
  int cpus = 0;
  int memory_gib = 0;
  std::string model;
  std::string partition;
  int down_from = 0;
  int down_to = 0;
};

// What one GPU of a job shows: kernel percent before and after `change`, and the SM percent throughout.
struct Trace {
  int before = 0;
  int after = 0;
  int change = 0;
  int sm = 0;
};

struct Job {
  int gpus = 0;  // On each node, as are CPUs and memory.
  int cpus = 0;
  int memory_gib = 0;
  int node_count = 1;
  std::string model;  // Empty for any.
  std::string partition;
  int eligible = 0;
  std::optional<int> start;
  int end = 0;
  std::vector<std::pair<std::size_t, int>> cards;  // Node and GPU index.
  std::vector<std::size_t> nodes;
  std::vector<Trace> traces;  // One for each card, or none.
};

struct Cluster {
  int seconds = 0;
  std::vector<Node> nodes;
  std::vector<Job> jobs;
};

struct Ledger {
  Buckets gpu_seconds;
  double held_by_partition = 0;
};

Ledger Account(const Cluster& cluster);

}  // namespace unidle::reference
