#pragma once

#include <string>
#include <vector>

#include "cli/values.h"
#include "predict/request.h"

namespace unidle::cli {

// The flags of `plan` that say what hardware can be had, and what makes one choice better than another.
struct MarketFlags {
  std::vector<std::string> gpu_names, offers, cluster, regions;
  std::string gpu_table, gpus, max_gpus, gpus_per_node, network;
  PriceFlags money;
  bool spot = false;
  std::string spot_lifetime, egress, egress_price, optimize, deadline, budget;

  std::vector<Option> Options();
  [[nodiscard]] Result<std::vector<GpuModel>> Table() const;
  // The request's offers point into `table`.
  Status Describe(std::span<const GpuModel> table, predict::Request& request, Notes& notes) const;
};

Result<const GpuModel*> NamedGpu(const char* flag, std::string_view name, std::span<const GpuModel> table);

}  // namespace unidle::cli
