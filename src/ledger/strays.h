#pragma once

#include <cstdint>
#include <vector>

#include "ledger/lane.h"

namespace unidle {

// Why a GPU that no record accounts for still counts as allocated.
enum class StrayReason : std::uint8_t {
  kNone,
  kLabelled,  // Its series name a job or pod.
  kBusy,      // It runs kernels.
  kSampled,   // The input says nothing about allocation.
};

// Makes runs for one device out of the frames that no recorded run has claimed.
class StrayTracker {
 public:
  StrayTracker(History& history, Lane::Target target, const RunFilter& selected, std::uint32_t device)
      : history_(&history), target_(target), selected_(&selected), device_(device) {}

  // `span` is the frame's, less any time that a recorded run may have held the GPU.
  void Add(const Frame& frame, Span span, StrayReason reason);
  void Close();

 private:
  void Open(const Frame& frame, Time from, StrayReason reason);
  void Feed(const Frame& frame, Span span);

  History* history_;
  Lane::Target target_;
  const RunFilter* selected_;
  std::uint32_t device_;
  StrayReason reason_ = StrayReason::kNone;
  std::vector<std::uint32_t> holders_;
  std::vector<std::pair<std::size_t, Lane>> open_;  // With the run's index.
  std::vector<std::pair<Frame, Span>> lull_;        // Quiet frames, which count if kernels resume soon.
};

}  // namespace unidle
