#include <algorithm>
#include <cmath>

#include "predict/machine.h"

namespace unidle::predict {
namespace {

// The FlashAttention-2 and -3 papers both reach about this share of a product's rate on the GPU that each was made for.
constexpr double kTunedAttention = 0.75;
constexpr double kTile = 128;
constexpr double kSmallestTile = 32;
constexpr double kSplitLength = 2048;  // A longer inner dimension is shared among SMs that would have no tile.

// The tensor cores of these parts have outgrown the rest of the chip.
bool IsOutpaced(const GpuModel& gpu) { return gpu.half_tflops > 500; }

double Padded(double size) {
  const double tile = size > 4 * kTile ? kTile : kSmallestTile;
  return tile * std::ceil(size / tile);
}

}  // namespace

double Device::Rate(NumberType type) const {
  // A type that the GPU lacks is unpacked and computed in 16 bits.
  const double peak = gpu_.PeakFlops(type) > 0 ? gpu_.PeakFlops(type) : gpu_.PeakFlops(NumberType::kFp16);
  // The measurements behind `sustained` show 8-bit products holding about nine tenths of the 16-bit share.
  return peak * gpu_.sustained * (IsOutpaced(gpu_) ? constants_.matmul_hopper : constants_.matmul) *
         (peak > gpu_.PeakFlops(NumberType::kFp16) ? 0.9 : 1);
}

double Device::Joined(double compute_s, double bytes) const {
  const double memory_s = Stream(bytes, 0);
  const double longer = std::max(compute_s, memory_s);
  const double exponent = constants_.overlap_exponent;
  const double shorter_share = longer > 0 ? std::min(compute_s, memory_s) / longer : 0;
  return constants_.kernel_s + longer * std::pow(1 + std::pow(shorter_share, exponent), 1 / exponent);
}

double Device::Matmul(const Product& product, NumberType type) const {
  const double read = (product.m + product.n) * product.k * BytesOf(type);
  return Matmul(product, type, product.batch * (read + product.m * product.n * std::max(2.0, BytesOf(type))));
}

double Device::Matmul(const Product& product, NumberType type, double bytes) const {
  const double area = product.batch * Padded(product.m) * Padded(product.n);
  const double tiles = area / (kTile * kTile) * std::max(1.0, product.k / kSplitLength);
  // The last wave of tiles leaves half of the SMs idle on average. Libraries halve a tile's sides to fill a GPU.
  const double idle_tiles = gpu_.sms / 2 * std::clamp(tiles / gpu_.sms, 0.25, 1.0);
  return Joined(2 * area * product.k / Rate(type) * (1 + idle_tiles / tiles), bytes);
}

double Device::Attention(double flops, double bytes, double keys, double head_size, NumberType type, bool tuned) const {
  const double usual = IsOutpaced(gpu_) ? constants_.attention_hopper : constants_.attention;
  double share = tuned ? kTunedAttention : usual;
  // Older GPUs and 32-bit inputs get the memory-efficient kernel, which is about half as fast.
  share *= gpu_.HasFlashAttention() && BytesOf(type) <= 2 ? 1 : 0.5;
  // Each row pays for about one more tile of keys than it uses, and a score costs the same in a narrow head.
  const double waste = (1 + kTile / keys) * (1 + 16 / head_size) / (1 + 16 / kTile);
  return Joined(flops * waste / (Rate(BytesOf(type) < 2 ? NumberType::kFp16 : type) * share), bytes);
}

double Device::Vector(double flops, double bytes) const { return Joined(flops / Rate(NumberType::kFp32), bytes); }

double Device::Stream(double bytes, double kernels) const {
  return bytes / (gpu_.memory_gb_per_s * 1e9 * constants_.bandwidth) + kernels * constants_.kernel_s;
}

double Device::Pointwise(double bytes, double kernels) const { return Stream(bytes / constants_.pointwise, kernels); }

// Sixteen lanes carry about 12 GB/s in the third generation, and twice as much in each later one.
double Device::OverPcie(double bytes) const { return bytes / std::ldexp(12e9, gpu_.pcie_generation - 3); }

}  // namespace unidle::predict
