#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/interval.h"
#include "model/names.h"
#include "model/operator_cost.h"

// What one process and its GPUs did, as a profiler recorded it. A trace holds millions of events, so each is a few
// words, and they are kept in deques, which grow without a copy.
namespace unidle {

enum class WorkKind : std::uint8_t { kKernel, kToDevice, kToHost, kOnDevice };  // A memset is kOnDevice.

struct GpuWork {
  Interval time;
  Name name = Name::kNone;
  std::uint32_t correlation = 0;  // Shared with the call that launched it; 0 where unknown.
  float size = 0;                 // Bytes of a copy or collective, else thread blocks; 0 where unknown.
  std::uint16_t group = 0;        // For a collective that names its process group, its place in Timeline::groups.
  std::uint8_t device = 0;
  WorkKind kind = WorkKind::kKernel;
};

struct HostSpan {
  Interval time;
  Name name = Name::kNone;
  std::uint32_t detail = 0;  // A call's correlation, or an operator's place in Timeline::details.
};

using HostSpans = std::deque<HostSpan>;

struct HostThread {
  HostSpans calls;  // To the CUDA or HIP API.
  HostSpans operators;
  HostSpans annotations;
  HostSpans frames;  // Python functions: the user's own, and those that load data, save or compile.
};

struct OperatorDetail {
  std::optional<OperatorCost> cost;
  Name site = Name::kNone;  // The user's "file:line", where call stacks were recorded.
};

struct DeviceInfo {
  std::string name;
  std::optional<double> memory_bytes;
  std::optional<int> multiprocessors;
  std::optional<int> generation;  // The major compute capability.
};

struct Timeline {
  std::string file;
  std::optional<int> rank;
  std::optional<int> world_size;
  std::string backend;
  std::map<int, DeviceInfo> devices;  // Every GPU that the process could see.
  std::optional<double> peak_allocated_bytes;
  std::optional<double> peak_reserved_bytes;
  bool truncated = false;
  bool traced_python = false;

  Names names;
  std::deque<GpuWork> work;
  std::deque<HostThread> threads;
  HostSpans overhead;  // The profiler's own.
  std::vector<OperatorDetail> details{1};
  std::vector<std::string> groups{1};

  // Puts every sequence in order of start, an enclosing span first. Drops the events whose time is days away from the
  // others', as CUPTI writes when it has none, and returns how many.
  std::size_t Order();
  // From the first event to the last, without Python frames, which begin before the profiler does.
  [[nodiscard]] Interval Extent() const;
};

}  // namespace unidle
