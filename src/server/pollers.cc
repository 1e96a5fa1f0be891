// The sources that keep a history of their own, and can be asked for what was missed.

#include <algorithm>
#include <utility>

#include "base/service.h"
#include "base/text.h"
#include "clients/slurm.h"
#include "formats/kubernetes/state_history.h"
#include "server/collector.h"

namespace unidle::server {
namespace {

using std::chrono::minutes;

// Each reading repeats the end of the one before, which may have been incomplete.
constexpr Duration kOverlap = minutes{10};

// The clock of those whom we ask, even if it has been set since we started.
Time WallClock() { return std::chrono::floor<std::chrono::seconds>(TimeOfDay()); }

class SlurmPoller : public Collector {
 public:
  SlurmPoller(Outset outset, bool is_partial) : outset_(outset), is_partial_(is_partial) {}

  [[nodiscard]] std::string name() const override { return "slurm"; }

  // After slurmdbd has been away, its records arrive late. So each stretch is read once more, an hour or more later.
  Status Collect(store::Store& store) override {
    if (!settled_) {
      settled_ = outset_.Given(UNIDLE_TRY(store.CursorOf(name())));
    }
    const Time now = WallClock();
    const bool is_deep = !last_ || now - deep_at_ >= std::chrono::hours{1};
    const Time from = std::min(is_deep ? *settled_ : *last_ - kOverlap, now - minutes{1});
    Records records;
    records.lacks_users = is_partial_;
    Progress progress(Progress::Mode::kSilent);
    UNIDLE_TRY(CollectSlurm({from, now}, records, progress));
    // The first reading may be the first after such an absence too.
    Time settles = last_ ? before_deep_ : std::max(*settled_, now - std::chrono::days{1});
    // What a command failed to give is asked for again.
    const auto failed = std::ranges::find(records.notes.warnings(), "slurm_command_failed", &Warning::id);
    const std::string problem = failed == records.notes.warnings().end() ? "" : Join(failed->examples, "; ");
    settles = problem.empty() ? settles : *settled_;
    UNIDLE_TRY(store.Add(records, {.source = name(), .at = now, .cursor = is_deep ? settles : *settled_}));
    if (is_deep) {
      settled_ = settles;
      before_deep_ = std::max(last_.value_or(now) - kOverlap, settles);
      deep_at_ = now;
    }
    last_ = now;
    return problem.empty() ? Status() : ExternalError("only a part was stored: " + problem);
  }

 private:
  Outset outset_;
  bool is_partial_;
  Maybe<Time> settled_;  // Nothing before this is asked for again.
  Maybe<Time> last_;
  Time deep_at_;
  Time before_deep_;  // The last reading before the last deep one.
};

class PrometheusPoller : public Collector {
 public:
  PrometheusPoller(PrometheusOptions options, Outset outset, bool beside_slurm)
      : options_(std::move(options)), outset_(outset), beside_slurm_(beside_slurm) {}

  [[nodiscard]] std::string name() const override { return "prometheus"; }

  Status Collect(store::Store& store) override {
    const std::string source = name() + " " + DisplayUrl(options_.url) + " " + options_.selector;
    if (!next_) {
      next_ = outset_.Given(UNIDLE_TRY(store.CursorOf(source)));
    }
    const Duration step = options_.step;
    const Time now = WallClock();
    const Time end = now - now.time_since_epoch() % step;
    Status last;
    // Some at a time, so that a long way back shows as it comes and survives a restart.
    while (*next_ < end && !IsStopping()) {
      const Time wanted = *next_ - std::max(kOverlap, 2 * step);
      // The store's coarsest points are of four steps, and must be read whole.
      const Span slice{wanted - wanted.time_since_epoch() % (4 * step), std::min(*next_ + kSteps * step, end)};
      last = Read(slice, source, store);
      if (!last && last.error().kind != ErrorKind::kUnusable) {
        return last;
      }
      next_ = slice.to;
    }
    return last;
  }

 private:
  static constexpr int kSteps = 1'200;

  // kUnusable if the server has nothing for that time.
  Status Read(Span slice, const std::string& source, store::Store& store) {
    Records records;
    records.has_job_history = beside_slurm_;
    Progress progress(Progress::Mode::kSilent);
    if (const Status read = CollectPrometheus(options_, slice, records, progress); !read) {
      return read.error().kind == ErrorKind::kInput
                 ? UnusableError(DisplayUrl(options_.url) + " has no recent series of GPUs or of kube-state-metrics")
                 : read;
    }
    records.has_job_history = false;
    kubernetes::RebuildFromStateMetrics(records);
    // A node that is not ready as the slice begins failed before it.
    std::erase_if(records.failures, [&](const Failure& failure) { return failure.time < slice.from + options_.step; });
    // How much of a slice has metrics says nothing of the history.
    const Notes notes = std::exchange(records.notes, {});
    for (const Warning& warning : notes.warnings()) {
      if (warning.id != "prometheus_coverage") {
        records.notes.Merge(warning);
      }
    }
    std::ranges::for_each(notes.skipped(), [&](const Skipped& skipped) { records.notes.Merge(skipped); });
    return store.Add(records, {.source = source, .cursor = slice.to, .step = options_.step});
  }

  PrometheusOptions options_;
  Outset outset_;
  bool beside_slurm_;
  Maybe<Time> next_;
};

}  // namespace

void Collector::Wait(Time until) { SleepUntil(until, std::chrono::milliseconds{200}); }

std::unique_ptr<Collector> SlurmCollector(Outset outset, bool is_partial) {
  return std::make_unique<SlurmPoller>(outset, is_partial);
}

std::unique_ptr<Collector> PrometheusCollector(PrometheusOptions options, Outset outset, bool beside_slurm) {
  return std::make_unique<PrometheusPoller>(std::move(options), outset, beside_slurm);
}

}  // namespace unidle::server
