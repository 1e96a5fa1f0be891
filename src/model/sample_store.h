#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/time.h"

namespace unidle {

struct Sample {
  Time time;
  std::int64_t value = 0;  // Fixed point; the caller knows the scale.
  std::uint32_t tag = 0;

  auto operator<=>(const Sample&) const = default;
};

// Takes samples of many tracks in any order and gives each track back in time order.
// Samples are packed into a few bytes each and moved to a temporary file once they fill the memory budget.
class SampleStore {
 public:
  static constexpr std::size_t kDefaultBudgetBytes = std::size_t{24} << 20U;

  explicit SampleStore(std::size_t budget_bytes = kDefaultBudgetBytes) : budget_bytes_(budget_bytes) {}

  std::uint32_t AddTrack();
  void Add(std::uint32_t track, const Sample& sample);
  // From the first to the last sample; kNever for an empty track.
  [[nodiscard]] Span Extent(std::uint32_t track) const { return tracks_[track].extent; }
  // A failure to write or read the temporary file. Check it after adding and after reading.
  [[nodiscard]] const Status& status() const { return status_; }

  class Cursor {
   public:
    Cursor() = default;  // Of no samples.
    Cursor(const SampleStore& store, std::uint32_t track);

    // The next sample, or null at the end. Valid until Pop.
    [[nodiscard]] const Sample* Peek() const { return at_ < ready_ ? &samples_[at_] : nullptr; }
    void Pop() {
      if (++at_ == ready_) {
        Load();
      }
    }

   private:
    void Load();

    const SampleStore* store_ = nullptr;
    std::uint32_t track_ = 0;
    std::vector<std::pair<Time, std::size_t>> unread_;  // Chunks by earliest time, last first.
    std::vector<Sample> samples_;
    std::size_t at_ = 0;
    std::size_t ready_ = 0;  // No unread chunk has a sample before these.
  };

 private:
  struct Chunk {
    Time earliest;
    std::uint64_t offset = 0;
    std::size_t bytes = 0;
  };
  struct Track {
    std::string open;  // The chunk being filled.
    Time open_earliest = kDistantFuture;
    Sample previous;
    Duration previous_step{};
    Span extent = kNever;
    std::vector<Chunk> spilled;
  };

  void Spill(Track& track);
  void Unpack(const Track& track, std::size_t chunk, std::vector<Sample>& samples) const;

  std::size_t budget_bytes_;
  std::size_t held_bytes_ = 0;
  std::vector<Track> tracks_;
  File file_;
  std::uint64_t file_bytes_ = 0;
  mutable Status status_;
};

}  // namespace unidle
