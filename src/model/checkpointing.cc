#include "model/checkpointing.h"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>

#include "base/text.h"

namespace unidle {

std::optional<int> ParseCheckpointSignal(std::string_view text) {
  const std::optional<std::int64_t> number = ParseInteger(text);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGURG, SIGXCPU, SIGPWR}) {
    const std::string name = SignalName(signal);
    if (number == signal || EqualsIgnoringCase(text, name) || EqualsIgnoringCase(text, name.substr(3))) {
      return signal;
    }
  }
  return number >= SIGRTMIN && number <= SIGRTMAX ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

std::string SignalName(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? std::string("SIG") + name : "signal " + std::to_string(signal);
}

double BestIntervalSeconds(double cost_s, double mean_s) {
  const double ratio = cost_s / (2 * mean_s);
  return ratio < 1 ? std::sqrt(2 * cost_s * mean_s) * (1 + std::sqrt(ratio) / 3 + ratio / 9) - cost_s : mean_s;
}

Duration BestInterval(Duration cost, double failures_per_hour) {
  if (failures_per_hour <= 0) {
    return {};
  }
  return DurationOf(std::max(BestIntervalSeconds(Seconds(cost), 3600 / failures_per_hour), 1.0)).value_or(Duration{});
}

}  // namespace unidle
