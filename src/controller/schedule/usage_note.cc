#include "controller/schedule/usage_note.h"

#include <fmt/core.h>

#include <cmath>

#include "base/escape.h"
#include "base/json.h"
#include "base/text.h"

namespace unidle::controller {
namespace {

constexpr std::size_t kMostNoteBytes = 100'000;

}  // namespace

// A note of another version, or a damaged one, only means that fair shares start from nothing.
live::Books::Usage ReadUsage(const std::string& note, Time now, Duration half_life) {
  JsonParser parser;
  const Json read = parser.Parse(note).value_or(Json());
  const double hours = std::max(0.0, EpochSeconds(now) - read["time_s"].Number().value_or(0)) / 3600;
  const double kept = half_life > Duration{} ? std::exp2(-hours / Hours(half_life)) : 0;
  live::Books::Usage usage;
  for (const auto& [queue, gpus] : (read["version"].Number() == 1 ? read["mean_gpus"] : Json()).Members()) {
    usage[std::string(queue)] = kept * std::clamp(gpus.Number().value_or(0), 0.0, 1e9);
  }
  return usage;
}

std::string UsageNote(const live::Books::Usage& usage, Time now) {
  std::vector<std::string> entries;
  std::size_t bytes = 0;
  for (auto next = usage.begin(); next != usage.end() && bytes < kMostNoteBytes; ++next) {
    if (next->second > 0) {
      bytes += entries.emplace_back(fmt::format("{}:{:.6g}", ForJson(next->first), next->second)).size() + 1;
    }
  }
  return fmt::format(R"({{"version":1,"time_s":{:.0f},"mean_gpus":{{{}}}}})", EpochSeconds(now), Join(entries, ","));
}

}  // namespace unidle::controller
