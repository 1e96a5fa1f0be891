#include <fmt/core.h>

#include "base/service.h"
#include "controller/schedule/metrics.h"
#include "controller/schedule/onlooker.h"
#include "controller/schedule/probes.h"

namespace unidle::controller {
namespace {

using namespace std::chrono_literals;

constexpr Duration kShadowPeriod = 500ms;
constexpr Duration kShadowLogPeriod = 10min;

}  // namespace

Result<live::Comparison> RunShadow(const ScheduleOptions& options, Maybe<Duration> duration) {
  CatchStops();
  Probes probes;
  UNIDLE_TRY(probes.Listen(options.listen));
  const std::unique_ptr<Onlooker> cluster = UNIDLE_TRY(Onlooker::Connect(options));
  UNIDLE_TRY(cluster->Await());
  const Time began = Now();
  const Time end = duration ? began + *duration : kDistantFuture;
  live::Shadow shadow(cluster->feed->mirror(), options.settings, began);
  if (end > began) {
    Log(duration ? "Watching for " + FormatDuration(*duration) + "; Ctrl-C reports sooner"
                 : "Watching; Ctrl-C reports");
  }
  Time next = began;
  for (Time next_log = began + kShadowLogPeriod; end > began;) {
    cluster->api->Poll(std::clamp(std::min(next, end) - Now(), Duration{}, kShadowPeriod));
    const Time now = std::min(Now(), end);
    const bool is_over = IsStopping() || now == end;
    if (now >= next || is_over) {
      if (cluster->feed->is_current()) {
        shadow.Follow(now);
      } else {
        shadow.Skip(now);
      }
      next = Now() + std::max(kShadowPeriod, 2 * (Now() - now));
    }
    if (is_over) {
      break;
    }
    if (now >= next_log) {
      next_log = now + kShadowLogPeriod;
      const live::Comparison& so_far = shadow.so_far();
      Log(fmt::format("{:g} GPUs are allocated and {} nodes are free; under unidle {:g} and {} would be",
                      so_far.actual.census.allocated_gpus, so_far.actual.census.whole_nodes_free,
                      so_far.ours.census.allocated_gpus, so_far.ours.census.whole_nodes_free));
    }
    probes.Publish(cluster->feed->is_current(), [&] { return MetricsText(shadow.so_far()); });
  }
  return shadow.Conclude();
}

}  // namespace unidle::controller
