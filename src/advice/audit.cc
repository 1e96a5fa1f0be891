#include "advice/audit.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "advice/findings.h"
#include "advice/gains.h"
#include "base/escape.h"
#include "base/text.h"
#include "model/anonymize.h"

namespace unidle {
namespace {

// A job is named by its id, its raw id, the id of its array or heterogeneous job, or a pod's name alone.
bool IsJob(const Run& run, std::string_view job) {
  const std::string_view id = run.id;
  if (id == job || Cut(id, '/').second == job) {
    return true;
  }
  return AllDigits(job) && (id.substr(0, id.find_first_of("_+")) == job ||
                            (!run.unnamed && run.raw_id != 0 && std::to_string(run.raw_id) == job));
}

// A history with its telemetry joined, before any name in it is replaced.
struct Joined {
  History history;
  Bins bins;
  Usage usage;
  std::vector<bool> selected;
};

Result<std::optional<Joined>> JoinHistory(std::optional<History>& history, const AuditOptions& options, Notes& notes) {
  if (!history) {
    return std::nullopt;
  }
  Joined joined{std::move(*history)};
  const Name user = joined.history.names->Intern(options.user);
  std::set<Name> accounts;
  for (const std::string& account : options.accounts) {
    accounts.insert(joined.history.names->Intern(account));
  }
  const RunFilter selected = [&](const Run& run) {
    return (user == Name::kNone || run.user == user) && (options.job.empty() || IsJob(run, options.job)) &&
           (accounts.empty() || accounts.contains(run.account));
  };
  joined.bins = Bins(UNIDLE_TRY(ChooseWindow(joined.history, options.from, options.to, notes)));
  joined.usage = UNIDLE_TRY(MeasureUsage(joined.history, joined.bins, selected, notes));
  if (user != Name::kNone || !options.job.empty() || !accounts.empty()) {
    for (const Run& run : joined.history.runs) {
      joined.selected.push_back(selected(run));
    }
    // One more, so that a selection of no runs is still told from no selection.
    joined.selected.push_back(false);
  }
  return joined;
}

Status CheckSelection(const Joined& joined, const AuditOptions& options) {
  if (joined.selected.empty() || std::ranges::count(joined.selected, true) > 0) {
    return {};
  }
  const std::string job = options.job.empty() ? "no job" : "no job " + Quoted(options.job);
  return InputError("the input has " + job + (options.user.empty() ? "" : " of user " + Quoted(options.user)) +
                    (options.accounts.empty() ? "" : " in account " + Quoted(Join(options.accounts, ", "))));
}

void HideNames(const std::vector<Joined*>& all, Audit& audit) {
  std::vector<History*> histories;
  histories.reserve(all.size());
  for (Joined* joined : all) {
    histories.push_back(&joined->history);
  }
  Anonymize(histories);
  const Joined& main = *all.front();
  if (audit.is_selection()) {
    const Run& run =
        main.history.runs[static_cast<std::size_t>(std::ranges::find(main.selected, true) - main.selected.begin())];
    if (!audit.user.empty()) {
      audit.user = main.history.Text(run.user);
    }
    if (!audit.job.empty()) {
      audit.job = DisplayId(run);
    }
  }
  std::set<std::string> accounts;
  for (std::size_t i = 0; i < main.history.runs.size() && !audit.accounts.empty(); ++i) {
    if (main.selected[i]) {
      accounts.insert(main.history.Text(main.history.runs[i].account));
    }
  }
  audit.accounts.assign(accounts.begin(), accounts.end());
}

}  // namespace

Result<Audit> RunAudit(Records records, const AuditOptions& options, Progress& progress) {
  Assembled assembled = UNIDLE_TRY(Assemble(records, options.capacity));
  Audit audit{.notes = std::move(records.notes),
              .sources = std::move(records.sources),
              .currency = options.prices.currency(),
              .user = options.user,
              .job = options.job,
              .accounts = options.accounts,
              .synthetic = records.names->Find(kSyntheticCluster) != Name::kNone};
  if (!assembled.history && (options.from || options.to)) {
    audit.notes.Warn("period_ignored", "the input shows only one moment, so --from and --to do nothing");
  }
  // Beside a period, the snapshot is a footnote, and its limits are not worth a warning.
  Notes beside_period;
  Notes& snapshot_notes = assembled.history ? beside_period : audit.notes;
  std::optional<Joined> period = UNIDLE_TRY(JoinHistory(assembled.history, options, audit.notes));
  std::optional<Joined> snapshot = UNIDLE_TRY(JoinHistory(assembled.snapshot, options, snapshot_notes));
  std::vector<Joined*> all;
  if (period) {
    all.push_back(&*period);
  }
  if (snapshot) {
    all.push_back(&*snapshot);
  }
  UNIDLE_TRY(CheckSelection(*all.front(), options));
  if (options.anonymize) {
    HideNames(all, audit);
  }

  const auto book = [&](Joined& joined, Notes& notes) {
    Ledger ledger =
        BuildLedger(joined.history, joined.bins, std::move(joined.usage), joined.selected, options.prices, notes);
    return Audited{std::move(joined.history), std::move(ledger)};
  };
  if (period) {
    audit.period = book(*period, audit.notes);
  }
  if (snapshot) {
    audit.snapshot = book(*snapshot, snapshot_notes);
  }

  const Ledger& ledger = audit.main().ledger;
  if (KernelTime(ledger.total.hours.buckets) > 0 && ledger.activity.sm.weight < 0.99 * ledger.activity.kernel.weight) {
    audit.notes.Warn("no_sm_activity", "where SM activity is not recorded, all kernel time counts as working");
  }
  audit.findings = FindWaste(audit.main().history, ledger);
  if (options.replay) {
    MeasureGains(audit, options, progress);
  }
  if (options.anonymize) {
    audit.notes.Anonymize();
    for (Source& source : audit.sources) {
      source.name = std::filesystem::path(source.name).filename();
    }
  }
  return audit;
}

}  // namespace unidle
