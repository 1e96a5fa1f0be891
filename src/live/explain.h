#pragma once

#include "live/books.h"

namespace unidle::live {

struct Explanation {
  struct Nodes {
    std::string cause;
    std::vector<std::string> names;
  };
  struct Queue {
    std::string name;
    double held_gpus = 0;
    std::optional<double> quota;
    std::optional<double> limit;
  };
  struct Gang {
    std::string name;
    int size = 0;
    int placed = 0;
    int waiting = 0;
  };

  PodPtr pod;
  kube::Notice notice;  // The scheduler's, or else what can be told without it.
  std::optional<Queue> queue;
  std::optional<Gang> gang;
  // Known only for a pod that waits, in a cluster that could be read.
  std::optional<std::vector<std::string>> feasible_nodes;
  std::vector<Nodes> refused_nodes;
};

// The books must be those of the pod's scheduler.
Explanation Explain(Books& books, const PodPtr& pod);

}  // namespace unidle::live
