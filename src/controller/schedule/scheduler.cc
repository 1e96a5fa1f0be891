#include <fmt/core.h>

#include <random>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/host_name.h"
#include "base/service.h"
#include "clients/kube_lease.h"
#include "controller/schedule/commands.h"
#include "controller/schedule/probes.h"
#include "controller/schedule/usage_note.h"
#include "controller/schedule/writer.h"

namespace unidle::controller {
namespace {

using namespace std::chrono_literals;
using Steady = std::chrono::steady_clock;

constexpr Duration kNotePeriod = 5s;
constexpr Duration kLongestPoll = 200ms;
constexpr Duration kTellPeriod = 200ms;
constexpr Duration kStartPatience = 10s;
constexpr Duration kWindDown = 5s;

std::string Identity() { return fmt::format("{}_{:08x}", HostName(), std::random_device()()); }

// Runs work no more than so much of the time.
class Pace {
 public:
  Pace(int rest_per_work, Duration least_rest) : rest_per_work_(rest_per_work), least_rest_(least_rest) {}

  [[nodiscard]] Time next() const { return next_; }
  // Returns the seconds that it took.
  double Run(const std::function<void()>& work) {
    const Steady::time_point began = Steady::now();
    work();
    const Steady::duration took = Steady::now() - began;
    next_ = Now() + std::max(least_rest_, std::chrono::floor<Duration>(took * rest_per_work_));
    return std::chrono::duration<double>(took).count();
  }

 private:
  int rest_per_work_;
  Duration least_rest_;
  Time next_ = kDistantPast;
};

class Scheduler {
 public:
  Scheduler(KubeApi& api, const ScheduleOptions& options)
      : api_(api),
        options_(options),
        home_(FindHome(api, options)),
        lease_(api, {home_.name_space, home_.name, identity_, options.lease_duration, kUsageNote}) {}

  Status Run(Probes& probes) {
    // With the Lease settled first, a first leader's lists are known to show all that the last one wrote.
    while (!lease_.is_held() && lease_.holder().empty() && lease_.failure().problem.empty() && !IsStopping()) {
      api_.Poll(kLongestPoll);
    }
    term_ = lease_.is_held() ? lease_.term() : -1;
    feed_.emplace(api_, home_, false);
    Status status;
    while (status && !IsStopping()) {
      api_.Poll(std::clamp(Turn() - Now(), Duration{}, kLongestPoll));
      status = Report();
      probes.Publish(feed_->is_current(), [&] {
        counters_.relists = feed_->relists();
        counters_.api_errors = api_.errors();
        return MetricsText(counters_, engine_ ? &*engine_ : nullptr);
      });
    }
    WindDown();
    return status;
  }

 private:
  [[nodiscard]] bool MayWrite() const { return lease_.is_held() && lease_.term() == term_ && feed_->is_current(); }

  void FollowLease() {
    if (engine_ && (!lease_.is_held() || lease_.term() != term_)) {
      Log("Lost the Lease; binding nothing until it is won again");
      writer_.reset();
      engine_.reset();
    }
    if (lease_.is_held() && std::exchange(term_, lease_.term()) != lease_.term()) {
      feed_->Relist();
    }
    if (!engine_ && MayWrite()) {
      engine_.emplace(feed_->mirror(), options_.settings,
                      ReadUsage(lease_.inherited_note(), Now(), options_.settings.half_life), Now());
      // What was sent must have landed or failed before another replica can take over.
      writer_.emplace(api_, *engine_, counters_, options_.lease_duration / 3);
      edition_ = 0;
      Log(fmt::format("Scheduling the pods of {}, with its Lease and queues in {}, on {}", Quoted(home_.name),
                      home_.name_space, Counted(engine_->books().world().site.size(), "node")));
    }
    if (!engine_) {
      feed_->mirror().TakeChanges();
    }
  }

  // Returns when there is next something to do.
  Time Turn() {
    FollowLease();
    if (!engine_ || !MayWrite()) {
      return kDistantFuture;
    }
    if (!engine_->books().IsOutdated()) {
      engine_->Refresh(Now());
    } else if (Now() >= rebuilds_.next()) {
      rebuilds_.Run([&] { engine_->Refresh(Now()); });
    } else {
      return rebuilds_.next();
    }
    // Reasons rest on the last decision, so they are worked out only while that stands.
    const bool steps = Now() >= std::max(engine_->next_step(), steps_.next());
    if (steps) {
      counters_.cycle_seconds.Add(steps_.Run([&] { writer_->Add(engine_->Step()); }));
    }
    if (engine_->has_untold() && Now() >= tellings_.next() && (steps || !engine_->books().has_news())) {
      tellings_.Run([&] { writer_->Add(engine_->Tell()); });
    }
    if (MayWrite()) {
      writer_->Pump();
    }
    if (Now() >= next_note_) {
      lease_.SetNote(UsageNote(engine_->books().PastUsage(), Now()));
      next_note_ = Now() + kNotePeriod;
    }
    const Time next_step = std::max(engine_->next_step(), steps_.next());
    return engine_->has_untold() && !engine_->books().has_news() ? std::min(next_step, tellings_.next()) : next_step;
  }

  void Say(std::set<std::string>& said, std::set<std::string> now, const char* prefix) {
    for (const std::string& line : now) {
      if (!said.contains(line)) {
        Log(prefix + line);
      }
    }
    said = std::move(now);
  }

  // Logs what is wrong, once. A scheduler that has never been able to work gives up.
  Status Report() {
    const KubeReply* failure = lease_.failure().problem.empty() ? feed_->failure() : &lease_.failure();
    has_worked_ |= feed_->is_current() && failure == nullptr;
    if (failure != nullptr && !has_worked_ && failure->status != 429 && Now() > began_ + kStartPatience) {
      return Unreachable(api_, *failure);
    }
    if (failure != nullptr && !std::exchange(is_failing_, true)) {
      Log("Trying again: " + Describe(api_, *failure));
    } else if (failure == nullptr && feed_->is_current() && std::exchange(is_failing_, false)) {
      Log("The API server answers again");
    }
    if (!lease_.is_held() && holder_ != lease_.holder() && !lease_.holder().empty() && lease_.holder() != identity_) {
      holder_ = lease_.holder();
      Log("Standing by; the Lease is held by " + holder_);
    }
    Say(forbidden_, feed_->Forbidden(), "Taken to be empty: ");
    if (engine_ && edition_ != engine_->books().editions()) {
      edition_ = engine_->books().editions();
      const std::vector<std::string> faults = engine_->books().world().queues.Faults();
      Say(faults_, {faults.begin(), faults.end()}, "The ");
    }
    return {};
  }

  void WindDown() {
    if (writer_) {
      engine_->Refresh(Now());
      lease_.SetNote(UsageNote(engine_->books().PastUsage(), Now()));
      writer_->WindDown();
    }
    for (const Time end = Now() + kWindDown; writer_ && MayWrite() && writer_->is_busy() && Now() < end;) {
      engine_->Refresh(Now());
      writer_->Pump();
      api_.Poll(20ms);
    }
    // While a write may still land, the next leader has to wait for the Lease to run out.
    const bool is_settled = !writer_ || !writer_->is_busy();
    writer_.reset();
    if (is_settled) {
      lease_.Release();
    }
  }

  KubeApi& api_;
  const ScheduleOptions& options_;
  Home home_;
  std::string identity_ = Identity();
  KubeLease lease_;
  std::optional<Feed> feed_;
  Counters counters_;
  std::optional<live::Engine> engine_;
  std::optional<Writer> writer_;
  int term_ = -1;  // That the feed has been listed for.
  Pace rebuilds_{2, {}};
  Pace steps_{1, {}};
  Pace tellings_{10, kTellPeriod};
  Time next_note_ = kDistantPast;

  Time began_ = Now();
  bool has_worked_ = false;
  bool is_failing_ = false;
  int edition_ = 0;
  std::string holder_;
  std::set<std::string> forbidden_;
  std::set<std::string> faults_;
};

}  // namespace

Status RunScheduler(const ScheduleOptions& options) {
  CatchStops();
  Probes probes;
  UNIDLE_TRY(probes.Listen(options.listen));
  const std::unique_ptr<KubeApi> api = UNIDLE_TRY(KubeApi::Connect(options.kubeconfig, options.context));
  return Scheduler(*api, options).Run(probes);
}

}  // namespace unidle::controller
