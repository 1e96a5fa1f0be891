#pragma once

#include <string_view>

#include "formats/records.h"

namespace unidle::slurm {

// One node, or several alike, as text. A view with no data marks a field that the source lacks.
struct NodeRecord {
  std::string_view hosts;
  std::string_view hostname;
  std::string_view address;
  std::string_view state;
  std::string_view partitions;
  std::string_view cpus;
  std::string_view memory_mib;
  std::string_view gres;
  std::string_view tres;
  std::string_view used_gres;
  std::string_view used_tres;
  std::string_view used_cpus;
  std::string_view used_memory_mib;
};

Parsed<void> AddNodes(const NodeRecord& record, Records& records);

bool IsPoweredOffState(std::string_view state);

}  // namespace unidle::slurm
