#include "scheduling/run_times.h"

#include <algorithm>
#include <bit>

namespace unidle::scheduling {
namespace {

constexpr Duration kFirstStage = std::chrono::seconds{30};
// With nothing seen, a job is as likely to end in one doubling as in the next.
constexpr double kFirstGuess = 0.25;
// A class's own record outweighs the wider class's once it has this many jobs.
constexpr double kPriorJobs = 4;
// Counts are halved at this size, so that old habits fade.
constexpr float kMemoryJobs = 4096;
constexpr double kLikely = 0.9;
// A mean over all time would rest on the rare longest jobs, of which least is known.
constexpr Duration kHorizon = std::chrono::days{1};

std::array<std::uint32_t, 4> Classes(const Lineage& lineage) {
  return {1, lineage.size + 1, lineage.user, lineage.family};
}

}  // namespace

Duration StageStart(int stage) { return stage == 0 ? Duration{} : kFirstStage * (std::int64_t{1} << (stage - 1)); }

int StageOf(Duration served) {
  return std::min(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(served / kFirstStage))), kStages - 1);
}

void RunTimes::Record(const Lineage& lineage, int stage, bool ended) {
  ++records_;
  const auto classes = Classes(lineage);
  const auto at = static_cast<std::size_t>(stage);
  for (std::size_t level = 0; level < classes.size(); ++level) {
    if (classes[level] == 0) {
      continue;
    }
    levels_[level].resize(std::max<std::size_t>(levels_[level].size(), classes[level] + 1));
    Counts& counts = levels_[level][classes[level]];
    counts.resize(std::max(counts.size(), at + 1));
    const float kept = counts[at].seen >= kMemoryJobs ? 0.5F : 1.0F;
    counts[at] = {counts[at].seen * kept + 1, counts[at].ended * kept + (ended ? 1.0F : 0.0F)};
  }
}

Outlook RunTimes::Predict(const Lineage& lineage, int stage, Maybe<Duration> limit) const {
  std::array<double, kStages> hazards{};
  hazards.fill(kFirstGuess);
  const auto classes = Classes(lineage);
  for (std::size_t level = 0; level < classes.size(); ++level) {
    if (classes[level] >= levels_[level].size()) {
      continue;
    }
    const Counts& counts = levels_[level][classes[level]];
    for (auto at = static_cast<std::size_t>(stage); at < counts.size(); ++at) {
      hazards[at] = (counts[at].ended + kPriorJobs * hazards[at]) / (counts[at].seen + kPriorJobs);
    }
  }
  const Duration served = StageStart(stage);
  const Duration last = limit && *limit > served ? std::min(*limit, StageStart(kStages)) : StageStart(kStages);
  Outlook outlook;
  double alive = 1;
  double hours = 0;
  for (int at = stage; StageStart(at) < last; ++at) {
    const Duration end = std::min(StageStart(at + 1), last);
    const double hazard = hazards[static_cast<std::size_t>(at)];
    outlook.median = alive > 0.5 ? end - served : outlook.median;
    outlook.likely = alive > 1 - kLikely ? end - served : outlook.likely;
    hours += alive * (1 - hazard / 2) * Hours(end - StageStart(at));
    alive *= end == last ? 0 : 1 - hazard;
    outlook.rate = std::max(outlook.rate, (1 - alive) / hours);
    outlook.unbroken_rate = StageStart(at) - served < kHorizon ? 1 / hours : outlook.unbroken_rate;
  }
  return outlook;
}

}  // namespace unidle::scheduling
