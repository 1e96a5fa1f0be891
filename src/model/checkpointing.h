#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"

namespace unidle {

// EX_TEMPFAIL. A job that was stopped part-way must not look finished to its scheduler.
constexpr int kStoppedPartWay = 75;

enum class Cloud : std::uint8_t { kAws, kGcp, kAzure };

struct SpotNotice {
  Cloud cloud = Cloud::kAws;
  std::string address;  // Of the instance's metadata service.
};

// How a job is saved when it has to stop.
struct Checkpointing {
  bool criu = false;  // Otherwise the job saves itself.
  int signal = 0;     // The job's own. With CRIU, one more that makes us save it.
  Duration wait = std::chrono::minutes{5};
  std::string done_file;
  std::optional<SpotNotice> spot;
  int max_requeues = 100;

  std::string folder;
  int keep = 2;
  std::optional<Duration> every;
  bool every_auto = false;
  Duration mtbf = std::chrono::hours{24};
  std::string ready_url;  // Set for a warm start.

  [[nodiscard]] bool is_on() const { return criu || signal != 0; }
  [[nodiscard]] bool is_warm() const { return !ready_url.empty(); }
  // How long before the end of the time that is left a save must begin. A short job still does half its work.
  [[nodiscard]] Duration Lead(Duration left) const { return std::min(wait + std::chrono::seconds{30}, left / 2); }
};

// "USR1", "sigusr1" or "10". Nothing for a signal that cannot be caught or that the kernel uses for something else.
std::optional<int> ParseCheckpointSignal(std::string_view text);
// "SIGUSR1"
std::string SignalName(int signal);

// Daly's (2006) refinement of Young's interval, sqrt(2 x cost x mean time between failures).
double BestIntervalSeconds(double cost_s, double mean_s);
// The same, and at least a second. 0 where nothing fails.
Duration BestInterval(Duration cost, double failures_per_hour);

}  // namespace unidle
