#pragma once

#include "live/world.h"

namespace unidle::live {

// How full the nodes that are up are, with the pods that are bound or being bound.
struct Census {
  double gpus = 0;
  double allocated_gpus = 0;
  int gpu_nodes = 0;
  int whole_nodes_free = 0;
};

Census TakeCensus(const World& world);

}  // namespace unidle::live
