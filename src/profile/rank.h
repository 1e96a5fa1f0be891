#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/notes.h"
#include "model/timeline.h"
#include "profile/causes.h"
#include "profile/vocabulary.h"

namespace unidle::profile {

struct Step {
  std::int64_t number = 0;
  Interval host;
  // Until the GPU has done the step's work, and from when it had done the last step's. A host can run steps ahead.
  Interval time;
};

// Where the longest stretches of one cause were.
struct Culprit {
  std::string name;  // An operator or annotation.
  std::string site;  // "file:line"
};

struct KernelTotal {
  std::string name;
  KernelTraits traits;
  std::int64_t count = 0;
  Nanos time = 0;
};

// Sums over the kernels that are not collectives. Kernels that overlap count in full.
struct KernelSums {
  std::int64_t count = 0;
  Nanos time = 0;
  Nanos collective_time = 0;  // Not part of `time`.
  Nanos median = 0;
  Nanos fp32_matrix = 0;
  Nanos fp64 = 0;
  Nanos matrix = 0;
  Nanos matrix_with_shapes = 0;
  Nanos with_grid = 0;
  Nanos unfilled = 0;  // Time weighted by the share of SMs that got no block.
  double flops = 0;    // Of matrix operators with recorded shapes, within steps if there are any.
  double flops_8_bit = 0;
  double bytes = 0;
};

struct CopySums {
  std::int64_t count = 0;  // Between host and GPU, either way.
  double bytes = 0;
  Nanos time = 0;
  Nanos pageable = 0;
  Nanos to_host = 0;
  Nanos in_checkpoints = 0;
};

struct Collective {
  Interval time;
  Nanos launched = 0;
  std::optional<std::int32_t> step;  // Nothing if it was launched before the trace or outside its steps.
  std::uint32_t kind = 0;            // A hash of its name and process group.
  float bytes = 0;
  std::optional<Nanos> transfer;
};

// One step in equal slices, for drawing.
struct StepPicture {
  struct Slice {
    float compute = 0;  // Shares of the slice.
    float communication = 0;
    float copy = 0;
    float idle = 0;
    Cause cause = Cause::kUnknown;  // Of most of the idle time.
  };
  struct Label {
    Interval time;
    std::string name;
  };

  std::optional<std::int64_t> step;
  Interval time;
  std::vector<Slice> slices;
  std::vector<Label> phases;
};

struct RankProfile {
  std::string file;
  std::optional<int> rank;
  std::optional<int> world_size;
  std::string backend;
  DeviceInfo gpu;
  std::size_t visible_gpus = 0;
  std::map<int, Nanos> busy_by_device;
  std::optional<double> peak_allocated_bytes;
  std::optional<double> peak_reserved_bytes;

  Interval span;
  Nanos busy = 0;
  ByCause<Nanos> causes;
  ByCause<Culprit> culprits;
  Nanos unseen = 0;          // Of kSynchronization: the host waited long for a GPU that shows nothing.
  Nanos host_in_loader = 0;  // Whether or not the GPU was idle.
  std::vector<Step> steps;

  KernelSums kernels;
  std::vector<KernelTotal> top_kernels;
  CopySums copies;
  std::int64_t blocking_calls = 0;
  std::int64_t allocator_calls = 0;
  bool loader_has_no_workers = false;
  bool data_parallel = false;  // torch.nn.DataParallel
  bool has_operators = false;
  bool trains = false;
  bool traced_python = false;

  Nanos communication = 0;
  Nanos overlapped = 0;  // With compute.
  std::deque<Collective> collectives;
  Intervals exposed;
  Nanos waited_for_ranks = 0;  // In matched collectives, exposed or not.
  enum class WaitBasis : std::uint8_t { kNone, kRepeats, kRanks } wait_basis = WaitBasis::kNone;

  StepPicture picture;

  [[nodiscard]] bool has_gpu_work() const { return !busy_by_device.empty(); }
  // The span without what the profiler itself added. Findings are shares of it.
  [[nodiscard]] Nanos basis() const { return span.length() - causes[Cause::kProfiler] - causes[Cause::kOutsideSteps]; }
  [[nodiscard]] double ShareOf(Cause cause) const { return Share(causes[cause], basis()); }
  [[nodiscard]] Nanos StepsLength() const;
  [[nodiscard]] std::optional<double> MeanStepSeconds() const;
};

// Exposed communication is left unsplit, for SplitCollectives.
RankProfile ProfileRank(const Timeline& timeline, Notes& notes);

}  // namespace unidle::profile
