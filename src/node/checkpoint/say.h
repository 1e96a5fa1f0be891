#pragma once

#include <poll.h>
#include <unistd.h>

#include <string>
#include <string_view>

#include "base/escape.h"

namespace unidle::checkpoint {

// A line on standard error. It is dropped if nobody reads there, since a save must not wait for that.
inline void Say(std::string_view message) {
  const std::string line = "unidle: " + ForTerminal(Shorten(RepairUtf8(message), 1000)) + "\n";
  pollfd writable{STDERR_FILENO, POLLOUT, 0};
  if (poll(&writable, 1, 500) > 0) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
  }
}

}  // namespace unidle::checkpoint
