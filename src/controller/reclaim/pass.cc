#include "controller/reclaim/pass.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>
#include <utility>

#include "base/service.h"
#include "controller/reclaim/decide.h"
#include "controller/reclaim/notice.h"

namespace unidle::reclaim {
namespace {

using Row = PassReport::Row;

constexpr Duration kHung = std::chrono::seconds{10};

bool Acts(Move move) { return move == Move::kSignal || move == Move::kStop; }

Verdict Hold(Verdict verdict, std::string reason, std::string why) {
  verdict.move = Move::kWait;
  verdict.reason = std::move(reason);
  verdict.why = std::move(why);
  return verdict;
}

class Pass {
 public:
  explicit Pass(const Setup& setup) : setup_(setup), cluster_(*setup.cluster), rules_(setup.rules) {}

  Result<PassReport> Run() {
    PassReport report{.time = Now(), .applied = setup_.apply};
    UNIDLE_TRY(CheckClock());
    if (setup_.journal != nullptr) {
      cases_ = UNIDLE_TRY(setup_.journal->OpenCases());
    }
    Listing listing = UNIDLE_TRY(cluster_.List());
    tally_.waiting = listing.waiting;
    for (const auto& [instance, open] : std::map(cases_)) {
      if (const std::optional<Entry> entry = Reconcile(open, listing, Now())) {
        UNIDLE_TRY(Record(*entry));
        Announce(nullptr, *entry);
      }
    }
    glance_ = UNIDLE_TRY(FetchGlance(*setup_.prometheus, std::min<Duration>(rules_.max_gap, std::chrono::minutes{2})));
    // Those that are furthest along get the pass's actions first.
    std::ranges::stable_sort(listing.jobs, {}, [&](const Job& job) {
      const Case* open = CaseOf(job);
      return open == nullptr ? std::tuple(true, kDistantFuture) : std::tuple(!open->signalled, open->opening.time);
    });
    for (const Job& job : listing.jobs) {
      if (IsStopping()) {
        break;
      }
      report.rows.push_back(UNIDLE_TRY(Handle(job)));
    }
    if (setup_.journal != nullptr) {
      report.won = UNIDLE_TRY(setup_.journal->Won());
    }
    return report;
  }

 private:
  // Sample times are the server's, so with another clock old samples could pass for fresh ones.
  [[nodiscard]] Status CheckClock() const {
    const Time before = Now();
    const Time theirs = UNIDLE_TRY(setup_.prometheus->Clock());
    if (const Duration skew = std::max(before - theirs, theirs - Now()); skew > kMostSkew) {
      return ExternalError(fmt::format("the clocks of Prometheus and of this machine differ by {}, so no job is judged",
                                       FormatDuration(skew)));
    }
    return {};
  }

  [[nodiscard]] const Case* CaseOf(const Job& job) const {
    const auto found = cases_.find(job.instance);
    return found == cases_.end() ? nullptr : &found->second;
  }

  Status Record(const Entry& entry) {
    if (setup_.apply) {
      UNIDLE_TRY(setup_.journal->Add(entry));
      Log(fmt::format("{}: {}{}{}", entry.job.id, NameIn(kStepNames, entry.step), entry.detail.empty() ? "" : ": ",
                      entry.detail));
    }
    if (Closes(entry.step)) {
      cases_.erase(entry.job.instance);
    } else {
      cases_[entry.job.instance].Add(entry);
    }
    return {};
  }

  [[nodiscard]] Entry EntryFor(const Job& job, Step step, std::string detail, const Verdict* verdict = nullptr) const {
    const Entry& opening = CaseOf(job)->opening;
    return {.time = Now(),
            .step = step,
            .case_id = opening.case_id,
            .job = static_cast<const Subject&>(job),
            .parts = opening.parts,
            .rule = opening.rule,
            .action = opening.action,
            .detail = std::move(detail),
            .due = verdict == nullptr ? Maybe<Time>() : verdict->due,
            .idle_since = opening.idle_since,
            .evidence = verdict == nullptr ? std::nullopt : verdict->evidence};
  }

  // A failure that lasts is recorded once.
  Status Fail(const Job& job, const std::string& problem) {
    const Case& open = *CaseOf(job);
    return open.last_failure == problem && !open.request ? Status() : Record(EntryFor(job, Step::kFailed, problem));
  }

  [[nodiscard]] std::vector<std::pair<std::string, std::function<Status()>>> Channels(const Job* job,
                                                                                      const Subject& subject,
                                                                                      const Notice& notice) const {
    std::vector<std::pair<std::string, std::function<Status()>>> channels;
    if (rules_.warn_on_job && job != nullptr) {
      channels.emplace_back("job", [this, job, &notice] { return cluster_.Post(*job, notice); });
    }
    if (!rules_.webhook.empty()) {
      channels.emplace_back("webhook", [&] { return CallWebhook(rules_.webhook, subject, notice); });
    }
    if (!rules_.mail_command.empty() && notice.step != Step::kWithdrawn) {
      channels.emplace_back("mail", [&] { return RunMailCommand(rules_.mail_command, subject, notice); });
    }
    return channels;
  }

  // A channel that hangs would otherwise hold up the pass once for each job.
  Status Try(const std::string& channel, const std::function<Status()>& send) {
    if (const auto found = hung_.find(channel); found != hung_.end()) {
      return found->second;
    }
    const Time before = Now();
    Status sent = send();
    if (!sent && Now() - before > kHung) {
      hung_[channel] = sent;
    }
    return sent;
  }

  // Nothing waits on these, so each is tried once.
  void Announce(const Job* job, const Entry& entry) {
    if (!setup_.apply || (entry.step != Step::kReclaimed && entry.step != Step::kWithdrawn)) {
      return;
    }
    const Notice notice = OutcomeOf(entry);
    for (const auto& [name, send] : Channels(job, entry.job, notice)) {
      if (const Status sent = Try(name, send); !sent) {
        Log(fmt::format("{}: its owner was not told: {}", entry.job.id, sent.error().message));
      }
    }
  }

  [[nodiscard]] Result<Readings> ReadingsFor(const Job& job, Time now) const {
    const Maybe<Time> from = NeedsReadingsFrom(job, CaseOf(job), rules_, now);
    if (!from) {
      return Readings();
    }
    return FetchReadings(*setup_.prometheus, job, now - *from + rules_.max_gap + (2 * kMostSkew));
  }

  [[nodiscard]] Result<Verdict> FirstVerdict(const Job& job) const {
    const Time now = Now();
    // Most jobs are plainly busy, which spares reading their past.
    if (CaseOf(job) == nullptr) {
      if (Verdict verdict = Decide(job, nullptr, rules_, glance_, tally_, now); verdict.reason == "busy") {
        return verdict;
      }
    }
    const Readings readings = UNIDLE_TRY(ReadingsFor(job, now));
    return Decide(job, CaseOf(job), rules_, readings, tally_, now);
  }

  // Reads everything anew, and brings `job` up to date. The job comes last, so that a late snooze is seen, and the
  // clock after that, so that telemetry which went stale in the meantime is not acted on.
  Result<Verdict> SecondVerdict(Job& job, const Verdict& first) {
    std::optional<Signal> signal;
    if (Acts(first.move)) {
      if (const std::string objection = UNIDLE_TRY(cluster_.Objection(job)); !objection.empty()) {
        return Hold(first, "protected", objection);
      }
      signal = UNIDLE_TRY(cluster_.SignalOf(job));
    }
    const Readings readings = UNIDLE_TRY(ReadingsFor(job, Now()));
    const bool needs_queue = Acts(first.move) && rules_.For(job)->only_when_waiting;
    const Listing listing = UNIDLE_TRY(needs_queue ? cluster_.List() : cluster_.ListAround(job));
    const auto found = std::ranges::find(listing.jobs, job.instance, &Job::instance);
    if (found == listing.jobs.end()) {
      return Hold(first, "changed", "it ended or changed during this pass");
    }
    const std::vector<std::string> wanted_by = needs_queue ? found->wanted_by : job.wanted_by;
    job = *found;
    job.wanted_by = wanted_by;
    job.signal = signal;
    if (needs_queue) {
      tally_.waiting = listing.waiting;
    }
    const Verdict second = Decide(job, CaseOf(job), rules_, readings, tally_, Now());
    return Acts(second.move) && !Acts(first.move) ? Hold(second, "changed", "it changed during this pass") : second;
  }

  Status Warn(const Job& job, Row& row) {
    const Verdict& verdict = row.verdict;
    if (CaseOf(job) == nullptr) {
      Entry opening{.time = Now(),
                    .job = static_cast<const Subject&>(job),
                    .rule = verdict.rule,
                    .action = verdict.action,
                    .detail = verdict.why,
                    .idle_since = verdict.evidence.value_or(Evidence()).from,
                    .evidence = verdict.evidence};
      opening.case_id = fmt::format("{}/{}", job.instance, opening.time.time_since_epoch().count());
      for (const Part& part : job.parts) {
        opening.parts.push_back(part.instance);
      }
      UNIDLE_TRY(Record(opening));
    }
    const Rule& rule = *rules_.For(job);
    const Notice notice = WarningFor(job, rule, CaseOf(job)->opening, Now());
    bool reached_any = false;
    for (const auto& [name, send] : Channels(&job, job, notice)) {
      if (CaseOf(job)->delivered.contains(name)) {
        continue;
      }
      if (const Status sent = Try(name, send)) {
        reached_any = true;
        UNIDLE_TRY(Record(EntryFor(job, Step::kDelivered, name)));
      } else {
        row.problem = "the warning was not delivered: " + sent.error().message;
      }
    }
    // Jobs whose owners cannot be reached must not use up every pass's warnings.
    tally_.warnings += reached_any ? 1 : 0;
    if (!row.problem.empty()) {
      return Fail(job, row.problem);
    }
    Entry warned = EntryFor(job, Step::kWarned, "");
    warned.due = warned.time + rule.grace;
    row.verdict.due = warned.due;
    return Record(warned);
  }

  Status SendSignal(const Job& job, const Signal& signal, Row& row) {
    UNIDLE_TRY(Record(EntryFor(job, Step::kSignalling, signal.name, &row.verdict)));
    Spend(job);
    if (const Status sent = cluster_.Send(job, signal); !sent) {
      row.problem = sent.error().message;
      return Fail(job, row.problem);
    }
    return Record(EntryFor(job, Step::kSignalled, signal.name));
  }

  Status Stop(const Job& job, Row& row) {
    const Action action = row.verdict.action;
    UNIDLE_TRY(Record(EntryFor(job, Step::kStopping, row.verdict.why, &row.verdict)));
    const Effect effect = cluster_.Stop(job, action);
    row.problem = effect.problem;
    if (effect.state == Effect::State::kRefused) {
      return Fail(job, row.problem);
    }
    Spend(job);
    if (effect.state == Effect::State::kUnknown) {
      return {};
    }
    const Entry closing = EntryFor(job, Step::kReclaimed, "it was " + NameIn(kActionsDone, action));
    UNIDLE_TRY(Record(closing));
    Announce(&job, closing);
    return {};
  }

  void Spend(const Job& job) {
    ++tally_.actions;
    tally_.Free(job);
  }

  Status Apply(const Job& job, Row& row) {
    const Verdict& verdict = row.verdict;
    if (verdict.move == Move::kWarn) {
      return Warn(job, row);
    }
    if (verdict.move == Move::kSignal && job.signal) {
      return SendSignal(job, *job.signal, row);
    }
    if (verdict.move == Move::kStop) {
      return Stop(job, row);
    }
    if (verdict.move == Move::kWithdraw) {
      const Entry closing = EntryFor(job, Step::kWithdrawn, verdict.why);
      UNIDLE_TRY(Record(closing));
      Announce(&job, closing);
    } else if (verdict.reason == "snoozed" && CaseOf(job)->snoozed_until != verdict.due) {
      // Later verdicts count a late snooze from this entry's time, and must come to the same end.
      Entry snoozed = EntryFor(job, Step::kSnoozed, verdict.why, &verdict);
      const Duration length = std::min(job.snooze.value_or(Duration()), rules_.For(job)->max_snooze);
      snoozed.time = CaseOf(job)->snoozed ? snoozed.time : std::min(snoozed.time, *verdict.due - length);
      return Record(snoozed);
    } else if (job.bears_warning && CaseOf(job) == nullptr && !verdict.rule.empty()) {
      // Left behind by a crash, or by a run that was requeued.
      const Status removed = cluster_.Post(job, {.step = Step::kWithdrawn});
      row.problem = removed ? "" : removed.error().message;
    }
    return {};
  }

  Result<Row> Handle(Job job) {
    Result<Verdict> verdict = FirstVerdict(job);
    if (verdict && (Acts(verdict->move) || (setup_.apply && verdict->move == Move::kWarn))) {
      verdict = SecondVerdict(job, *verdict);
    }
    Row row{.job = static_cast<const Subject&>(job)};
    if (!verdict) {
      row.verdict = {.reason = "error", .why = "it could not be judged"};
      row.problem = verdict.error().message;
      return row;
    }
    row.verdict = *std::move(verdict);
    const Move move = row.verdict.move;
    if (row.verdict.reason == "checkpointing") {
      tally_.Free(job);
    }
    if (setup_.apply) {
      UNIDLE_TRY(Apply(job, row));
      row.done = move != Move::kLeave && move != Move::kWait && row.problem.empty();
    } else if (Acts(move)) {
      Spend(job);
    } else if (move == Move::kWarn) {
      ++tally_.warnings;
    }
    return row;
  }

  const Setup& setup_;
  Cluster& cluster_;
  const Rules& rules_;
  std::map<std::string, Case> cases_;
  std::map<std::string, Status> hung_;
  Readings glance_;
  Tally tally_;
};

}  // namespace

Result<PassReport> RunPass(const Setup& setup) { return Pass(setup).Run(); }

}  // namespace unidle::reclaim
