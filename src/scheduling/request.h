#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "placement/rater.h"

// What the scheduler is told. None of it says how long a job will really run.
namespace unidle::scheduling {

using JobId = std::uint32_t;
using GangId = std::uint32_t;
using RequestId = std::uint32_t;
using QueueId = std::uint32_t;

constexpr QueueId kRootQueue = 0;
constexpr JobId kNoJob = UINT32_MAX;

enum class Order : std::uint8_t { kFifo, kBackfill, kUnidle };
constexpr std::array<std::string_view, 3> kOrderNames = {"fifo", "backfill", "unidle"};

constexpr std::string_view NameOf(Order order) { return kOrderNames[static_cast<std::size_t>(order)]; }

// Amounts are thousandths of a GPU.
struct QueueSpec {
  QueueId parent = kRootQueue;        // Comes before its children.
  std::optional<std::int64_t> quota;  // Guaranteed. Without one, a parent has the sum of its children's.
  std::optional<std::int64_t> limit;  // Never passed.
  double weight = 1;                  // Its claim on what the quotas leave.
};

// Something counted that running jobs share, such as a QOS's GPUs or a file system's bandwidth.
struct Cap {
  std::int64_t amount = 0;
  bool in_order = false;  // A job that waits for it keeps later ones from taking it.
};

struct Charge {
  std::uint32_t cap = 0;
  std::int64_t amount = 0;

  auto operator<=>(const Charge&) const = default;
};

// The `reservations` that go with Order::kUnidle, in a replay and on a cluster alike.
constexpr std::size_t kUnidleReservations = 4;

struct Config {
  Order order = Order::kUnidle;
  placement::Policy placement = placement::Policy::kUnidle;
  std::size_t reservations = 1;               // How many waiting jobs, of each set of nodes, backfill keeps nodes for.
  Duration min_run{};                         // No job is stopped sooner.
  Duration half_life = std::chrono::days{7};  // Of past usage, in fair share.
  bool consolidate = false;
  bool reclaims = false;  // Only jobs that can be preempted may go past a quota.
  bool requeues = true;   // A job that is stopped waits again. Otherwise it is gone, unless it is moved.
  std::vector<QueueSpec> queues{QueueSpec{}};
  std::vector<Cap> caps;
};

// Everything about a job but when it came.
struct Request {
  GangId gang = 0;
  std::uint32_t extras = 0;  // Further members like the gang's last, which it uses when nobody else wants them.
  Maybe<Duration> limit;
  int priority = 0;
  QueueId queue = kRootQueue;
  std::uint32_t reservation = 0;  // Whose nodes it may use. 0 is none or unknown, here and in the next two.
  std::uint32_t user = 0;
  std::uint32_t family = 0;         // Jobs of one user under one name.
  bool preemptible = false;         // May be stopped for a higher priority or a quota.
  Maybe<Duration> checkpoint_cost;  // Where it loses no work by a stop, so that it may also be stopped or moved for a
                                    // job of its own rank.
  std::vector<Charge> charges;
  bool first = false;    // It goes before all others: it is the rest of a gang that has begun.
  bool meek = false;     // It stops no job.
  bool leaving = false;  // It is ending anyway, so whoever stops jobs may count on its room for nothing.

  auto operator<=>(const Request&) const = default;
};

}  // namespace unidle::scheduling
