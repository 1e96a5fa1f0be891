#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/escape.h"
#include "formats/plan/readers.h"
#include "formats/table/strict_table.h"

namespace unidle {
namespace {

constexpr std::size_t kMostModels = 1000;

struct Field {
  std::string_view column;
  double GpuModel::* value;
  bool needed;
};

constexpr auto kFields = std::to_array<Field>({
    {"memory_gb", &GpuModel::memory_gb, true},
    {"memory_mib", &GpuModel::memory_mib, true},
    {"sms", &GpuModel::sms, true},
    {"fp32_tflops", &GpuModel::fp32_tflops, true},
    {"half_tflops", &GpuModel::half_tflops, true},
    {"sustained", &GpuModel::sustained, true},
    {"memory_gb_per_s", &GpuModel::memory_gb_per_s, true},
    {"link_gb_per_s", &GpuModel::link_gb_per_s, false},
    {"usd_per_hour", &GpuModel::usd_per_hour, false},
});

Result<GpuModel> StartOf(const StrictTable& table) {
  const std::string_view name = table.Text(table.Find({"name"}));
  const std::string_view like = table.Text(table.Find({"like"}));
  if (Squash(name).empty()) {
    return table.Fault("the name is empty");
  }
  GpuModel model{.sustained = 0.7};
  const GpuModel* base = MatchGpu(like.empty() ? name : like, BundledGpus()).model;
  if (base != nullptr && like.empty() && Squash(base->name) == Squash(name)) {
    return *base;
  }
  if (!like.empty()) {
    if (base == nullptr) {
      return table.Fault("like is " + Quoted(like) + ", which is not in the bundled table; see --list-gpus");
    }
    model = *base;
  }
  model.name = RepairUtf8(name);
  model.family = Squash(name);
  model.form.clear();
  model.usd_per_hour = 0;
  return model;
}

Result<GpuModel> ModelOf(const StrictTable& table) {
  GpuModel model = UNIDLE_TRY(StartOf(table));
  const bool is_new = model.sms == 0;
  for (const Field& field : kFields) {
    const std::optional<double> amount = UNIDLE_TRY(table.Amount(table.Find({field.column})));
    model.*field.value = amount.value_or(model.*field.value);
    if (amount && field.column == "memory_gb") {
      model.memory_mib = *amount * 1024;
    }
    if (field.needed && model.*field.value <= 0) {
      return table.Fault(fmt::format("{} needs a number above 0, or name a similar GPU under like", field.column));
    }
  }
  const std::string_view architecture = table.Text(table.Find({"architecture"}));
  if (const auto known = std::ranges::find(ArchitectureNames(), Squash(architecture));
      known != ArchitectureNames().end()) {
    model.architecture = static_cast<Architecture>(known - ArchitectureNames().begin());
  } else if (is_new || !architecture.empty()) {
    return table.Fault("architecture is " + Quoted(architecture) + "; choose from " +
                       Join({ArchitectureNames().begin(), ArchitectureNames().end()}, ", "));
  }
  const int linked =
      model.link_gb_per_s > 0 ? std::max(model.linked_gpus, is_new || model.linked_gpus == 0 ? 8 : 2) : 0;
  model.linked_gpus = static_cast<int>(UNIDLE_TRY(table.Whole(table.Find({"linked_gpus"}), 1024, linked)));
  model.pcie_generation =
      static_cast<int>(UNIDLE_TRY(table.Whole(table.Find({"pcie_generation"}), 8, model.pcie_generation)));
  if (model.sustained > 1 || model.memory_mib < 1024 || (model.linked_gpus > 1 && model.link_gb_per_s == 0)) {
    return table.Fault("sustained is a share up to 1, the least memory is 1 GB, and linked GPUs need link_gb_per_s");
  }
  const std::string_view source = table.Text(table.Find({"source"}));
  model.source = source.empty() ? "the user's table" : RepairUtf8(source);
  model.common = model.usd_per_hour > 0;
  return model;
}

}  // namespace

Result<std::vector<GpuModel>> ReadGpuTable(const std::string& path) {
  Input input = UNIDLE_TRY(Input::Open(path));
  StrictTable table = UNIDLE_TRY(StrictTable::From(std::move(input), {"name"}, "name,like,memory_gb,half_tflops"));
  std::vector<GpuModel> own;
  std::vector<GpuModel> bundled = BundledGpus();
  while (UNIDLE_TRY(table.Next())) {
    GpuModel model = UNIDLE_TRY(ModelOf(table));
    if (std::ranges::count(own, model.name, &GpuModel::name) > 0 || own.size() == kMostModels) {
      return table.Fault(Quoted(model.name) + " is listed twice, or is past the limit of 1,000 models");
    }
    const auto replaced = std::ranges::find(bundled, model.name, &GpuModel::name);
    (replaced == bundled.end() ? own.emplace_back() : *replaced) = std::move(model);
  }
  own.insert(own.end(), bundled.begin(), bundled.end());
  return own;
}

}  // namespace unidle
