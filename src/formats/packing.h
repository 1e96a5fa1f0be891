#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "model/notes.h"
#include "placement/fleet.h"

namespace unidle {

// One pod, or the pods of one gang.
struct PodGroup {
  placement::Gang gang;
  std::vector<std::string> names;  // By member.
};

// Nodes, and pods to put on them, in the tables of Alibaba's 2023 GPU trace. docs/packing.md lists the columns.
struct PackingProblem {
  std::vector<std::string> node_names;
  std::vector<placement::MachineSpec> nodes;
  std::vector<std::vector<std::uint32_t>> reaches;  // The kinds of node in each, by the id that a Fleet gives it.
  std::vector<PodGroup> pods;                       // A gang stands where its last pod did.
  std::vector<PodGroup> mix;                        // Empty unless the mix is given in advance.
  Notes notes;

  // `order` lists the nodes, and is empty for the file's own order.
  [[nodiscard]] placement::Fleet MakeFleet(const std::vector<std::uint32_t>& order = {}) const;
};

Result<PackingProblem> ReadPackingProblem(const std::string& nodes, const std::string& pods, const std::string& mix);

}  // namespace unidle
