#pragma once

#include <cstdint>
#include <vector>

#include "scheduling/request.h"

namespace unidle::scheduling {

enum class StopCause : std::uint8_t {
  kPriority,
  kReclaim,
  kOrder,  // For a job that is likely to end sooner, or has waited longer.
  kMove,   // It starts again elsewhere at once, so that a larger job fits.
};

struct Stop {
  JobId job = 0;
  StopCause cause = StopCause::kOrder;
  JobId in_favour_of = 0;
};

enum class Reason : std::uint8_t {
  kNoRoom,
  kQueueLimit,  // `subject` is the queue.
  kQueueQuota,  // The job cannot be preempted, so it may not borrow. `subject` is the queue.
  kCap,         // `subject` is the cap.
  kBehind,      // There is room, kept for the job `subject`.
  kReserved,    // There is room, under the reservation `subject`.
};

// Holds also for the jobs that wait behind this one with the same request.
struct Refusal {
  JobId job = 0;
  Reason reason = Reason::kNoRoom;
  std::uint32_t subject = 0;
};

// To be carried out in this order. The State has the seats of each job that starts or changes size.
struct Decisions {
  std::vector<Stop> stops;
  std::vector<JobId> resizes;
  std::vector<JobId> starts;
  std::vector<Refusal> refusals;
  Time review = kDistantFuture;  // When to decide again, even if nothing has happened.
};

}  // namespace unidle::scheduling
