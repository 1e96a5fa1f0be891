#pragma once

#include "live/world.h"

namespace unidle::live {

// Every node, by what it says to one pod.
struct Verdicts {
  struct Refused {
    Cause cause = Cause::kNone;
    std::string words;
    std::vector<NodeId> nodes;
  };

  std::vector<NodeId> feasible;
  std::vector<Refused> refused;  // Most nodes first.
};

Verdicts JudgeEveryNode(const World& world, Occupancy& view, TermsId terms);

}  // namespace unidle::live
