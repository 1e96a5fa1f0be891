#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "base/amounts.h"
#include "base/error.h"
#include "model/recording.h"

// A model of PyTorch's CUDA caching allocator, on one stream.
namespace unidle::predict {

struct AllocatorSettings {
  bool expandable_segments = false;
  std::optional<double> max_split_bytes;
  double large_segment_bytes = 20 * kMebibyte;

  // As in PYTORCH_CUDA_ALLOC_CONF. Options that change no size are passed over.
  static Result<AllocatorSettings> Parse(std::string_view text);
};

struct Peaks {
  double allocated = 0;
  double reserved = 0;
  std::array<double, kMemoryPartNames.size()> parts{};  // At the peak of allocated memory.
};

// Nothing if a request fails on a device that has `capacity` bytes for the allocator.
std::optional<Peaks> Replay(const MemoryTrace& trace, const AllocatorSettings& settings,
                            std::optional<double> capacity = std::nullopt);

}  // namespace unidle::predict
