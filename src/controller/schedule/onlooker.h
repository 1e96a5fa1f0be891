#pragma once

#include "controller/schedule/commands.h"

namespace unidle::controller {

// A view of a cluster for the modes that do not schedule.
struct Onlooker {
  // The feed is not current yet.
  static Result<std::unique_ptr<Onlooker>> Connect(const ScheduleOptions& options);

  // Waits for the feed, and warns of what it may not read.
  Status Await();
  // Whether the scheduler's Lease has been renewed lately.
  Result<bool> HasScheduler();

  std::unique_ptr<KubeApi> api;
  Home home;
  std::optional<Feed> feed;
};

}  // namespace unidle::controller
