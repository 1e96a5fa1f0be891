#include "model/checkpointing.h"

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

}  // namespace unidle
