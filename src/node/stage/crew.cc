#include "node/stage/crew.h"

#include <atomic>
#include <chrono>
#include <future>
#include <system_error>
#include <vector>

namespace unidle::node::stage {

Status Crew::Each(std::size_t count, const std::function<Status(std::size_t)>& work) const {
  std::atomic<std::size_t> next = 0;
  const auto serve = [&]() -> Status {
    for (std::size_t i = next++; i < count; i = next++) {
      if (Status done = work(i); !done) {
        next = count;
        return done;
      }
    }
    return {};
  };
  std::vector<std::future<Status>> workers;
  try {
    while ((threads > 1 || tick) && workers.size() < std::min(threads, count) && next < count) {
      workers.push_back(std::async(std::launch::async, serve));
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): at a limit on processes, fewer will do.
  }
  Status all = workers.empty() ? serve() : Status();
  for (std::future<Status>& worker : workers) {
    while (tick && worker.wait_for(std::chrono::milliseconds{100}) == std::future_status::timeout) {
      tick();
    }
    const Status done = worker.get();
    all = all ? done : all;
  }
  return all;
}

Status Crew::EachApart(std::size_t count, const std::function<Status(std::size_t)>& work) const {
  if (count <= threads) {
    return Each(count, work);
  }
  const std::size_t length = (count + threads - 1) / threads;
  return Each(length * threads, [&](std::size_t turn) {
    const std::size_t i = turn % threads * length + turn / threads;
    return i < count ? work(i) : Status();
  });
}

}  // namespace unidle::node::stage
