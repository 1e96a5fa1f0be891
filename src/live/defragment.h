#pragma once

#include "live/books.h"

namespace unidle::live {

struct Defragmentation {
  struct Move {
    PodPtr pod;
    std::string to;
    double gpus = 0;
  };
  struct Kept {
    std::string cause;
    int nodes = 0;
    std::string example;  // A node, or the pod that holds it.
  };

  std::vector<Move> moves;  // Node by node.
  std::vector<std::string> freed_nodes;
  int whole_nodes_free = 0;  // Before the moves.
  bool is_fewest = true;     // No plan frees as many nodes with fewer moves.
  std::vector<Kept> kept;    // Nodes that are partly used, and stay so.
  std::size_t applied_moves = 0;
};

// Empties up to `most` nodes onto others that are in use. With `only`, no node but that is emptied.
Defragmentation PlanDefragmentation(Books& books, std::size_t most, const std::string& only = {});

}  // namespace unidle::live
