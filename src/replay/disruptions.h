#pragma once

#include <cstdint>
#include <queue>
#include <vector>

#include "base/random.h"
#include "replay/site.h"
#include "replay/workload.h"

namespace unidle::replay {

struct Disruption {
  enum class What : std::uint8_t {
    kOpen,
    kReserve,  // The scheduler learns of the reservation `subject`.
    kClose,    // Jobs on the node run on.
    kClear,    // They queue again, and lose nothing: any that really died there has that in its recorded length.
    kFail,
    kInterrupt,  // A spot node is taken away.
  };

  Time time;
  What what = What::kOpen;
  std::uint32_t subject = 0;  // A node.
  Time until;
  bool drawn = false;  // Part of a random sequence, which has no end.

  auto operator<=>(const Disruption&) const = default;
};

// What happens to the nodes: what was recorded, the scenario's fault history, and its random failures. Each node has
// random numbers of its own, so scenarios with one seed lose the same nodes at the same times.
class Disruptions {
 public:
  Disruptions(const Workload& workload, const Site& site, const Scenario& scenario, Notes& notes);

  [[nodiscard]] Time next() const { return events_.empty() ? kDistantFuture : events_.top().time; }
  Disruption Pop();
  // Whether a node is yet to come, or to come back.
  [[nodiscard]] bool may_open() const { return openings_ > 0; }
  [[nodiscard]] bool is_exhausted() const;
  // Of losing a job's work on one node, for an hour.
  [[nodiscard]] double LossRate(std::uint32_t node) const;

 private:
  void Push(const Disruption& event);
  void Close(std::uint32_t node, Span span, Disruption::What what);
  void Draw(std::uint32_t node, Time from, Disruption::What what);
  void AddFaults(Time origin, Notes& notes);

  const Site& site_;
  const Scenario& scenario_;
  std::priority_queue<Disruption, std::vector<Disruption>, std::greater<>> events_;
  std::vector<Random> random_;  // Two for each node.
  std::int64_t openings_ = 0;
  std::int64_t drawn_ = 0;
  double fault_rate_ = 0;
};

// Whether a spot node's notice leaves time to save all work.
bool NoticeSuffices(const Scenario& scenario);

}  // namespace unidle::replay
