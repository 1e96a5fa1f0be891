#pragma once

#include <cstddef>
#include <functional>

#include "base/error.h"

namespace unidle::node::stage {

// Threads for work that waits on storage, so there can be many more than cores. None outlives a call.
struct Crew {
  std::size_t threads = 1;
  std::function<void()> tick;  // Called on the caller's thread, ten times a second.

  // Calls work(0) to work(count - 1), starting them in order, and starts no more after an error.
  Status Each(std::size_t count, const std::function<Status(std::size_t)>& work) const;
  // Likewise, but those that run at once are far apart. Calls in one folder often queue for its lock.
  Status EachApart(std::size_t count, const std::function<Status(std::size_t)>& work) const;
};

}  // namespace unidle::node::stage
