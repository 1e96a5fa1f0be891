#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/time.h"

namespace unidle::scheduling {

// A job's stage is how often its run time has doubled. Stage 0 is its first half minute.
constexpr int kStages = 23;
Duration StageStart(int stage);
int StageOf(Duration served);

// The classes that a job belongs to, from the widest to the narrowest. A user or family of 0 is unknown.
struct Lineage {
  std::uint32_t size = 0;
  std::uint32_t user = 0;
  std::uint32_t family = 0;
};

struct Outlook {
  // Gittins' index, in completions for an hour of running: the best such rate over any length of further service.
  double rate = 0;
  // For a job that cannot be stopped: one over the hours that it is expected to run in the coming day or so.
  double unbroken_rate = 0;
  Duration median{};  // Of the time left.
  Duration likely{};  // Enough for most such jobs.
};

// Learns the chance that a job ends in each stage, from the jobs that ended there and those that ran on.
class RunTimes {
 public:
  void Record(const Lineage& lineage, int stage, bool ended);
  // For a job at the beginning of this stage.
  [[nodiscard]] Outlook Predict(const Lineage& lineage, int stage, Maybe<Duration> limit) const;
  [[nodiscard]] std::uint64_t records() const { return records_; }

 private:
  struct Count {
    float seen = 0;
    float ended = 0;
  };
  using Counts = std::vector<Count>;  // By stage.

  std::array<std::vector<Counts>, 4> levels_;  // All jobs, and then as in Lineage.
  std::uint64_t records_ = 0;
};

}  // namespace unidle::scheduling
