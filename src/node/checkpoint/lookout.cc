#include "node/checkpoint/lookout.h"

#include <algorithm>

#include "base/http_probe.h"
#include "base/service.h"
#include "node/checkpoint/say.h"
#include "node/checkpoint/slurm_job.h"
#include "node/checkpoint/spot.h"
#include "node/process_tree.h"

namespace unidle::checkpoint {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTick = 1s;
constexpr Duration kAskSlurmEvery = 10min;
// Marks a message that is a line for the user, and no Trigger.
constexpr std::string_view kTextMark = "a line for the user, which follows: ";
static_assert(kTextMark.size() > sizeof(Trigger));

class TimeLimit {
 public:
  explicit TimeLimit(const Checkpointing& settings) : settings_(settings), end_(StatedEndOfJob()) {}

  // Gives the time that is left, once for each limit.
  std::optional<Duration> Nears() {
    // The limit can be changed, so Slurm has the last word.
    if (IsDue() || TimeOfDay() > asked_ + (end_ ? kAskSlurmEvery : 1min)) {
      asked_ = TimeOfDay();
      end_ = AskEndOfJob().or_else([&] { return end_; });
    }
    if (!IsDue()) {
      return std::nullopt;
    }
    told_ = *end_;
    return *end_ - TimeOfDay();
  }

 private:
  // A site may let jobs run past their limits.
  [[nodiscard]] bool IsDue() const {
    return end_ > began_ && end_ != told_ && TimeOfDay() >= *end_ - settings_.Lead(*end_ - began_);
  }

  const Checkpointing& settings_;
  const Time began_ = TimeOfDay();
  std::optional<Time> end_;
  Time told_ = kDistantPast;
  Time asked_ = end_ ? began_ : kDistantPast;
};

void WatchForTheEnd(const Checkpointing& settings, const File& channel) {
  TimeLimit limit(settings);
  std::optional<SpotWatch> spot = settings.spot.transform([](const SpotNotice& service) { return SpotWatch(service); });
  bool has_complained = false;
  do {
    if (const std::optional<Duration> left = limit.Nears()) {
      node::Send(channel, node::BytesOf(Trigger{Trigger::Kind::kTimeLimit, 0, *left}));
    }
    const Result<bool> is_ending = spot ? spot->IsEnding() : false;
    if (is_ending.value_or(false)) {
      node::Send(channel, node::BytesOf(Trigger{Trigger::Kind::kSpotNotice}));
      WarnOtherTasks();
      spot.reset();
    } else if (!is_ending && !std::exchange(has_complained, true)) {
      node::Send(channel, std::string(kTextMark) + "no spot notice can be seen, though unidle keeps asking: " +
                              Shorten(is_ending.error().message, 500));
    }
  } while (node::Receive(channel, kTick) != "");
}

void WatchForReadiness(const std::string& url, const File& channel) {
  while (!IsReady(url)) {
    if (node::Receive(channel, 200ms) == "") {
      return;
    }
  }
  // For the server to close its end of the probe.
  node::Receive(channel, 200ms);
  node::Send(channel, node::BytesOf(Trigger{Trigger::Kind::kReady}));
}

}  // namespace

std::string Trigger::Text() const {
  switch (kind) {
    case Kind::kSignal:
      return SignalName(signal) + " came";
    case Kind::kTimeLimit:
      return "the time limit is " + FormatDuration(std::max(left, Duration())) + " away";
    case Kind::kSpotNotice:
      return "this spot machine is being taken away";
    case Kind::kReady:
      break;
  }
  return "the server is ready";
}

std::optional<Trigger> TriggerIn(const siginfo_t& info, const Checkpointing& settings, pid_t job) {
  const int signal = info.si_signo;
  if (settings.is_warm() || (signal != SIGTERM && signal != SIGURG && signal != settings.signal) ||
      (signal == SIGURG && info.si_code > 0) || info.si_pid == job ||
      std::ranges::count(node::SampleTree(job), info.si_pid, &node::ProcessSample::pid) > 0) {
    return std::nullopt;
  }
  return Trigger{Trigger::Kind::kSignal, signal};
}

bool IsReady(const std::string& url) {
  const Result<HttpReply> reply = Probe("GET", url, {}, 10s);
  return reply && reply->status >= 200 && reply->status < 400;
}

Lookout::Lookout(const Checkpointing& settings) {
  if (!settings.is_warm() && !settings.spot && Environment("SLURM_JOB_ID").empty()) {
    return;
  }
  Result<node::Helper> helper = node::Helper::Start("job-lookout", [&](const File& channel) {
    settings.is_warm() ? WatchForReadiness(settings.ready_url, channel) : WatchForTheEnd(settings, channel);
  });
  if (helper) {
    helper_.emplace(std::move(*helper));
  } else {
    Say("only a signal will start a save: " + helper.error().message);
  }
}

std::optional<Trigger> Lookout::News() {
  const std::string message = helper_ ? node::Receive(helper_->channel(), {}).value_or("") : "";
  if (message.starts_with(kTextMark)) {
    Say(message.substr(kTextMark.size()));
  }
  return node::FromBytes<Trigger>(message);
}

void Lookout::NoteReaped(pid_t pid) {
  if (helper_) {
    helper_->NoteReaped(pid);
  }
}

}  // namespace unidle::checkpoint
