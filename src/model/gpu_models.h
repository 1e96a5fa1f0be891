#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace unidle {

enum class Architecture : std::uint8_t { kPascal, kVolta, kTuring, kAmpere, kAda, kHopper, kBlackwell, kCdna2, kCdna3 };
enum class NumberType : std::uint8_t { kFp64, kFp32, kTf32, kBf16, kFp16, kFp8, kFp4 };

std::span<const std::string_view> ArchitectureNames();
std::span<const std::string_view> NumberTypeNames();
std::string_view NameOf(NumberType type);
double BytesOf(NumberType type);

// One GPU as a program sees it: of an MI250, that is one of its two dies.
struct GpuModel {
  std::string name;
  std::string family;  // The word that names it in any spelling.
  std::string form;    // "sxm", "pcie", "nvl" or "ti", where a family has several.
  Architecture architecture = Architecture::kAmpere;
  double memory_gb = 0;   // As it is sold.
  double memory_mib = 0;  // As the driver reports it.
  double sms = 0;
  double fp32_tflops = 0;
  double half_tflops = 0;  // Dense 16-bit matrix work, with 32-bit sums.
  double sustained = 0;    // The share of that which the best large product holds at the power limit.
  double memory_gb_per_s = 0;
  double link_gb_per_s = 0;  // NVLink or Infinity Fabric, in one direction; 0 where there is only PCIe.
  int linked_gpus = 0;       // How many that link joins.
  int pcie_generation = 4;
  double power_w = 0;
  double usd_per_hour = 0;  // A round assumption near on-demand rental rates.
  bool common = false;      // Widely for rent, and so searched when no offers are given.
  std::string source;

  // 0 where the GPU cannot compute in that type. Without TF32 it computes in FP32, as PyTorch does.
  [[nodiscard]] double PeakFlops(NumberType type) const;
  [[nodiscard]] bool HasFlashAttention() const { return PeakFlops(NumberType::kBf16) > 0; }
  // What programs can use, after the driver's own share.
  [[nodiscard]] double UsableBytes() const;
};

// A family whose word holds another's comes first, and within a family the model that the bare word means.
const std::vector<GpuModel>& BundledGpus();

struct GpuMatch {
  const GpuModel* model = nullptr;
  bool exact = false;  // False if the name states a memory size, or a Ti, that no model of the family has.
};

// Finds a model in any spelling: "h100_sxm", "NVIDIA A100 80GB PCIe", "A100-80GB-640GB", "rtx4090".
GpuMatch MatchGpu(std::string_view name, std::span<const GpuModel> models);

}  // namespace unidle
