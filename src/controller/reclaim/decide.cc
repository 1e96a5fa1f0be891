#include "controller/reclaim/decide.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "controller/reclaim/idleness.h"

namespace unidle::reclaim {
namespace {

// An owner who was warned days ago no longer expects it.
constexpr Duration kWarningLife = std::chrono::hours{24};

std::string Stamp(Time time) { return FormatIso(std::chrono::ceil<std::chrono::seconds>(time)); }

double Unmet(const Tally& tally, const std::string& key) {
  const auto amount = [&](const std::map<std::string, double>& all) { return all.contains(key) ? all.at(key) : 0; };
  return amount(tally.waiting) - amount(tally.freed);
}

class Judge {
 public:
  Judge(const Job& job, const Case* open, const Rules& rules, Time now)
      : job_(job), open_(open), rules_(rules), rule_(rules.Exempts(job) ? nullptr : rules.For(job)), now_(now) {
    if (rule_ == nullptr) {
      return;
    }
    base_.rule = rule_->name;
    base_.action = job.only_action.value_or(rule_->action);
    if (open != nullptr && open->warned) {
      // A rule that was changed since may lengthen the grace that the owner was promised, but not shorten it.
      const Time grace_ends = std::max(open->grace_ends.value_or(kDistantPast), *open->warned + rule_->grace);
      snooze_ = std::min(job.snooze.value_or(Duration()), rule_->max_snooze);
      // A job can outstay its grace, and a snooze that comes then must not be over already.
      base_.due = snooze_ > Duration() ? std::max(grace_ends, open->snoozed.value_or(now)) + snooze_ : grace_ends;
      expected_ = grace_ends + snooze_;
    }
  }

  // The verdict, where telemetry has no say in it.
  [[nodiscard]] std::optional<Verdict> Screen() const {
    if (rules_.Exempts(job_)) {
      return Spare("exempt", "an exemption names it");
    }
    if (rule_ == nullptr) {
      return job_.kind == Kind::kServing
                 ? Spare("serving", "servers are exempt unless a rule names that kind")
                 : Spare("no_rule", fmt::format("no rule covers this {} job", NameIn(kKindNames, job_.kind)));
    }
    if (!job_.obstacle.empty()) {
      return Spare("unsafe", job_.obstacle);
    }
    if (base_.action == Action::kRequeue && !job_.can_requeue) {
      return Spare("unsafe", "the rule says to requeue it, and Slurm cannot");
    }
    if (now_ - job_.since < rule_->idle_for || (open_ != nullptr && job_.since > open_->opening.time)) {
      return Spare("too_young", fmt::format("it started or was resumed only {} ago",
                                            FormatDuration(Span{job_.since, now_}.length())));
    }
    if (open_ == nullptr) {
      return std::nullopt;
    }
    if (open_->opening.action != base_.action) {
      return Spare("rules_changed", "the rules now ask for another action than the warning named");
    }
    if (now_ > expected_.value_or(open_->opening.time) + rule_->checkpoint_wait + rules_.max_gap + kWarningLife) {
      return Spare("lapsed", "its warning is over a day past due");
    }
    if (open_->signalled && now_ < From() + rules_.max_gap) {
      return Say(Move::kWait, "checkpointing", "it has until " + Stamp(From()) + " to save, and must then be idle");
    }
    return std::nullopt;
  }

  // Saving a checkpoint is work that we asked for, so it does not count.
  [[nodiscard]] Time From() const {
    if (open_ != nullptr && open_->signalled) {
      return *open_->signalled + rule_->checkpoint_wait;
    }
    return std::min(now_ - rule_->idle_for, open_ == nullptr ? now_ : open_->opening.time);
  }

  Verdict Decide(const Readings& readings, const Tally& tally) {
    if (std::optional<Verdict> verdict = Screen()) {
      return *std::move(verdict);
    }
    const Idleness idleness = Measure(job_, readings, rules_, *rule_, {From(), now_});
    if (idleness.state != Idleness::State::kIdle) {
      constexpr std::array<std::string_view, 4> kReasons = {"idle", "busy", "cpu_busy", "no_telemetry"};
      return Spare(NameIn(kReasons, idleness.state), idleness.why);
    }
    base_.evidence = idleness.evidence;
    const Time idle_since = open_ == nullptr ? From() : open_->opening.idle_since.value_or(From());
    const std::string idle = "idle for " + FormatDuration(now_ - idle_since) + " or more";
    if (base_.due && now_ < *base_.due) {
      const bool snoozes = snooze_ > Duration();
      return Say(Move::kWait, snoozes ? "snoozed" : "grace",
                 fmt::format("{}; {} until {}", idle, snoozes ? "snoozed" : "warned, with grace", Stamp(*base_.due)));
    }
    if (rule_->only_when_waiting && !tally.IsWanted(job_)) {
      return Say(open_ == nullptr ? Move::kLeave : Move::kWait, "nobody_waits",
                 idle + ", but no job waits for its GPUs");
    }
    if (!base_.due) {
      return tally.warnings < rules_.max_warnings ? Say(Move::kWarn, "idle", idle)
                                                  : Say(Move::kWait, "capped", idle + "; this pass is at max_warnings");
    }
    if (tally.actions >= rules_.max_actions) {
      return Say(Move::kWait, "capped", idle + "; this pass is at max_actions");
    }
    return Say(job_.signal && !open_->signalled ? Move::kSignal : Move::kStop, "idle",
               idle + ", and its grace is over");
  }

 private:
  [[nodiscard]] Verdict Say(Move move, std::string reason, std::string why) const {
    Verdict verdict = base_;
    verdict.move = move;
    verdict.reason = std::move(reason);
    verdict.why = std::move(why);
    return verdict;
  }

  [[nodiscard]] Verdict Spare(std::string reason, std::string why) const {
    Verdict verdict = Say(open_ == nullptr ? Move::kLeave : Move::kWithdraw, std::move(reason), std::move(why));
    verdict.due = {};
    return verdict;
  }

  const Job& job_;
  const Case* open_;
  const Rules& rules_;
  const Rule* rule_;
  Time now_;
  Verdict base_;
  Duration snooze_{};
  Maybe<Time> expected_;  // When the warning led its owner to expect it.
};

}  // namespace

void Case::Add(const Entry& entry) {
  switch (entry.step) {
    case Step::kWarning:
      opening = entry;
      break;
    case Step::kDelivered:
      delivered.insert(entry.detail);
      break;
    case Step::kWarned:
      warned = entry.time;
      grace_ends = entry.due;
      break;
    case Step::kSnoozed:
      snoozed = snoozed.value_or(entry.time);
      snoozed_until = entry.due;
      break;
    case Step::kSignalled:
      signalled = entry.time;
      break;
    case Step::kStopping:
      request = entry;
      break;
    case Step::kFailed:
      request.reset();
      last_failure = entry.detail;
      break;
    default:
      break;
  }
}

bool Tally::IsWanted(const Job& job) const {
  return std::ranges::any_of(job.wanted_by, [&](const std::string& key) { return Unmet(*this, key) > 1e-6; });
}

void Tally::Free(const Job& job) {
  double left = job.gpus.value_or(1);
  for (const std::string& key : job.wanted_by) {
    const double given = std::clamp(Unmet(*this, key), 0.0, left);
    freed[key] += given;
    left -= given;
  }
}

Maybe<Time> NeedsReadingsFrom(const Job& job, const Case* open, const Rules& rules, Time now) {
  const Judge judge(job, open, rules, now);
  return judge.Screen() ? Maybe<Time>() : judge.From();
}

Verdict Decide(const Job& job, const Case* open, const Rules& rules, const Readings& readings, const Tally& tally,
               Time now) {
  return Judge(job, open, rules, now).Decide(readings, tally);
}

std::optional<Entry> Reconcile(const Case& open, const Listing& listing, Time now) {
  Entry entry = open.request.value_or(open.opening);
  const auto as = [&](Step step, std::string detail) {
    entry.time = now;
    entry.step = step;
    entry.detail = std::move(detail);
    // It may have gone long before this pass, and what was won counts from when it was told to.
    const Maybe<Time> told = open.request ? open.request->time : open.signalled;
    entry.due = step == Step::kReclaimed ? told : Maybe<Time>();
    entry.evidence.reset();
    return entry;
  };
  const auto stays = [&](const std::string& part) { return listing.staying.contains(part); };
  if (std::ranges::none_of(entry.parts, stays)) {
    if (open.request) {
      return as(Step::kReclaimed, "it was found gone after a request whose answer was lost");
    }
    return open.signalled ? as(Step::kReclaimed, "it ended after its checkpoint signal")
                          : as(Step::kEnded, "it ended, or began anew, without being stopped");
  }
  if (!std::ranges::all_of(entry.parts, stays) ||
      std::ranges::find(listing.jobs, entry.job.instance, &Job::instance) == listing.jobs.end()) {
    return as(Step::kWithdrawn, open.request ? "only part of it was stopped" : "its parts have changed");
  }
  if (open.request) {
    return as(Step::kFailed, "the request to stop it had no effect");
  }
  return std::nullopt;
}

}  // namespace unidle::reclaim
