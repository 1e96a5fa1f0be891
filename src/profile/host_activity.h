#pragma once

#include <functional>
#include <span>
#include <vector>

#include "profile/launches.h"
#include "profile/rank.h"

namespace unidle::profile {

// What the host's threads were doing at each instant, in terms of why a GPU might wait for them.
class HostActivity {
 public:
  // A call that held its thread until the GPU had caught up.
  struct Block {
    Interval time;
    Cause cause;
    std::uint32_t thread;
  };
  struct Piece {
    Interval time;
    Cause cause;
    std::size_t thread;
  };

  using Visit = std::function<void(const Piece&)>;

  HostActivity(const Timeline& timeline, const Launches& launches, std::size_t main_thread);

  // Cuts `window` into pieces, in order, by what `thread` was doing; where that is nothing known, by the main thread
  // and then by the others that launch work.
  void Explain(Interval window, std::size_t thread, const Visit& visit) const;
  [[nodiscard]] Nanos InLoader(Interval window) const;  // The main thread.
  [[nodiscard]] bool IsSaving(std::size_t thread, Nanos time) const;
  [[nodiscard]] const std::deque<Block>& blocks() const { return blocks_; }  // In order of their end.
  [[nodiscard]] std::int64_t allocator_calls() const { return allocator_calls_; }

 private:
  struct Layer {
    Cause cause;
    std::size_t thread;
    Intervals times;
    mutable std::size_t hint = 0;  // Windows come in order, so the search goes on from the last.
  };
  class Builder;

  void Peel(Interval window, std::span<const Layer* const> layers, const Visit& visit) const;

  std::deque<Layer> layers_;
  std::vector<std::vector<const Layer*>> stacks_;  // For each thread, from the layer that wins.
  std::deque<Block> blocks_;
  std::int64_t allocator_calls_ = 0;
  std::size_t main_thread_;
  bool has_gpu_work_;
  bool traced_ = false;
};

}  // namespace unidle::profile
