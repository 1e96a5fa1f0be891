#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/enum_array.h"

namespace unidle {

// Shares from 0 to 1, unless the name gives a unit.
enum class Gauge : std::uint8_t {
  kKernelTime,  // Any kernel was running, however small.
  kMemoryBytes,
  kPowerWatts,
  kSlowedDown,  // By heat or by the power supply.
  kPowerCapped,
  // These need GPM, which Hopper and later have.
  kSmActive,
  kTensorActive,
  kMemoryActive,
  kFp32Active,
  kFp64Active,
};

template <typename T>
using ByGauge = EnumArray<Gauge, T, static_cast<std::size_t>(Gauge::kFp64Active) + 1>;

// One GPU at one time. It has no pointers, so that it can be sent from one process to another as it is.
struct GpuReading {
  static constexpr std::size_t kMostProcesses = 64;

  int index = 0;
  std::array<char, 96> name{};
  std::array<char, 96> uuid{};
  std::optional<int> generation;  // The major compute capability.
  std::optional<double> memory_bytes;
  std::optional<double> power_limit_watts;
  bool has_gpm = false;
  bool in_mig_mode = false;
  ByGauge<std::optional<double>> gauges;
  std::array<std::uint32_t, kMostProcesses> processes{};  // Ended by 0. Ids are the host's, even in a container.
};

}  // namespace unidle
