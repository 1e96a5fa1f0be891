#include "base/service.h"

#include <poll.h>

#include <algorithm>
#include <csignal>
#include <iostream>

#include "base/escape.h"

namespace unidle {
namespace {

volatile std::sig_atomic_t is_stopping = 0;

}  // namespace

Time Now() {
  static const auto wall = std::chrono::system_clock::now();
  static const auto steady = std::chrono::steady_clock::now();
  return std::chrono::floor<Duration>(wall + (std::chrono::steady_clock::now() - steady));
}

Time TimeOfDay() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

void Log(std::string_view message) { std::cerr << FormatIso(Now()) + " " + ForTerminal(message) + "\n"; }

void CatchStops() {
  struct sigaction action{};
  action.sa_handler = [](int) { is_stopping = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
}

bool IsStopping() { return is_stopping != 0; }

void SleepUntil(Time time, Duration step) {
  while (!IsStopping() && Now() < time) {
    poll(nullptr, 0, static_cast<int>(std::clamp(time - Now(), Duration{}, step).count()));
  }
}

}  // namespace unidle
