#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "formats/records.h"

namespace unidle {

// Capacity as the user states it, in place of any node list.
struct StatedCapacity {
  std::optional<double> gpus;
  std::vector<int> node_sizes;  // The GPUs of each node.
};

// "90x8", or "4x8,10x2".
Result<std::vector<int>> ParseNodeSizes(std::string_view text);

// The past and the present. Input can hold either, or both.
struct Assembled {
  std::optional<History> history;
  std::optional<History> snapshot;
};

// What can be done only once all the input is read: pods and nodes from their metrics, and warnings of the whole.
void FinishReading(Records& records);

// Joins everything that was read. Takes the runs and nodes out of `records`, and adds to its notes.
Result<Assembled> Assemble(Records& records, const StatedCapacity& stated);

}  // namespace unidle
