#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "formats/records.h"

// Slurm's two notations for resources: TRES ("cpu=8,gres/gpu:a100=2") and GRES ("gpu:a100:2(IDX:0-1)").
namespace unidle::slurm {

struct TypedCount {
  std::string_view type;
  double count = 0;
};

struct Tres {
  std::optional<double> cpus;
  std::optional<double> memory_mib;
  std::optional<double> nodes;
  std::optional<double> untyped_gpus;
  std::vector<TypedCount> typed_gpus;
  double shards = 0;
  double mps = 0;
  bool cut = false;  // Fixed-width output dropped the end.

  // The untyped count and the typed ones describe the same GPUs.
  [[nodiscard]] double gpus() const;
  [[nodiscard]] bool has_gpus() const { return untyped_gpus || !typed_gpus.empty() || shards > 0 || mps > 0; }
};

struct Gres {
  std::string_view name;  // gpu, shard or mps.
  std::string_view type;
  double count = 0;
  std::vector<int> indexes;
};

// Whether Slurm wrote one of its words for "nothing".
bool IsBlank(std::string_view value);
Parsed<Tres> ParseTres(std::string_view text);
Parsed<std::vector<Gres>> ParseGres(std::string_view text);
// The same request in TRES form, for `nodes` nodes that each have `gres`.
Tres ToTres(const std::vector<Gres>& gres, double nodes);
std::optional<double> ParseMemoryMib(std::string_view text);
// "0,2-3"
std::optional<std::vector<int>> ParseIndexes(std::string_view text);
// The physical GPUs that these typed devices add up to, counting a MIG instance as its share.
GpuUnits PhysicalGpus(const Tres& tres);

}  // namespace unidle::slurm
