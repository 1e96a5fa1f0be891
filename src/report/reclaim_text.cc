#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/amounts.h"
#include "base/plural.h"
#include "base/text.h"
#include "report/reclaim_report.h"
#include "report/text.h"

namespace unidle {
namespace {

using reclaim::Move;
using reclaim::NameIn;
using text::Lines;
using Row = reclaim::PassReport::Row;

std::string About(const reclaim::Subject& job) {
  const std::string gpus = job.gpus ? Plural(*job.gpus, "GPU") : "a share of a GPU";
  return fmt::format("{} ({}{}, {})", job.id, job.user.empty() ? "" : job.user + ", ", NameIn(kKindNames, job.kind),
                     gpus);
}

std::string Proof(const reclaim::Evidence& seen) {
  return fmt::format("{} since {} by {}; peak {:.0f}%{}", Counted(static_cast<std::size_t>(seen.samples), "sample"),
                     FormatIso(seen.from), seen.method, seen.peak_gpu_percent,
                     seen.peak_cpu_cores ? fmt::format(" and {:.2f} CPUs", *seen.peak_cpu_cores) : "");
}

std::string Heading(const Row& row, bool applied) {
  constexpr std::array<std::string_view, 6> kPlanned = {"Left alone",   "Waiting",    "Would warn",
                                                        "Would signal", "Would stop", "Would withdraw the warning"};
  constexpr std::array<std::string_view, 6> kDone = {"Left alone", "Waiting", "Warned",
                                                     "Signalled",  "Stopped", "Warning withdrawn"};
  return row.problem.empty() ? NameIn(applied ? kDone : kPlanned, row.verdict.move) : "Failed";
}

std::string Explanation(const Row& row, bool applied) {
  const reclaim::Verdict& verdict = row.verdict;
  const std::string done = NameIn(reclaim::kActionsDone, verdict.action);
  if (!row.problem.empty()) {
    return verdict.why + "; " + row.problem;
  }
  if (verdict.move == Move::kWarn || verdict.move == Move::kSignal) {
    const bool is_due = verdict.move == Move::kWarn && verdict.due;
    return fmt::format("{}; to be {} {}", verdict.why, done, is_due ? "after " + FormatIso(*verdict.due) : "later");
  }
  return verdict.move == Move::kStop ? fmt::format("{}; {}{}", verdict.why, applied ? "" : "to be ", done)
                                     : verdict.why;
}

void AddWinnings(const reclaim::Winnings& won, Lines& lines) {
  if (won.jobs == 0) {
    lines.emplace_back("No job has been reclaimed so far.");
    return;
  }
  const std::string jobs = Counted(static_cast<std::size_t>(won.jobs), "job");
  if (!won.gpu_hours) {
    text::Wrap(
        fmt::format("Reclaimed so far: {}. Some held an unknown share of a GPU, so the GPU-hours are unknown.", jobs),
        "", 0, lines);
    return;
  }
  const std::string most =
      won.most_gpu_hours ? FormatAmount(*won.most_gpu_hours) + ", had each run to its time limit"
                         : fmt::format("an unknown ceiling, since {} had no time limit", won.jobs_without_ceiling);
  text::Wrap(fmt::format("Won back from {} so far: an estimated {}, had each stayed idle for as long again. "
                         "The range is from 0 to {}.",
                         jobs, Plural(*won.gpu_hours, "GPU-hour"), most),
             "", 0, lines);
}

}  // namespace

std::string TerminalReport(const reclaim::PassReport& pass, bool colour) {
  constexpr std::array kOrder = {5, 4, 2, 1, 0, 3};
  std::vector<Row> rows = pass.rows;
  std::ranges::stable_sort(rows, {}, [&](const Row& row) {
    return row.problem.empty() ? kOrder.at(static_cast<std::size_t>(row.verdict.move)) : -1;
  });
  Lines lines;
  std::string heading;
  for (const Row& row : rows) {
    if (const std::string next = Heading(row, pass.applied); next != heading) {
      heading = next;
      lines.push_back(text::Paint(colour, "1", heading));
    }
    text::Wrap(About(row.job) + ": " + Explanation(row, pass.applied), "  ", 4, lines);
    if (row.verdict.evidence && row.verdict.move != Move::kLeave && row.verdict.move != Move::kWait) {
      text::Wrap(Proof(*row.verdict.evidence), "    ", 4, lines);
    }
  }
  lines.emplace_back(rows.empty() ? "No job holds a GPU." : "");
  if (pass.won) {
    AddWinnings(*pass.won, lines);
  }
  if (!pass.applied) {
    lines.emplace_back("Nothing was changed, and nobody was warned. To act, add --apply --journal FILE.");
  }
  return Join(lines, "\n") + "\n";
}

std::string TerminalReport(std::span<const reclaim::Entry> journal, bool colour) {
  Lines lines;
  for (const reclaim::Entry& entry : journal) {
    const bool is_first = entry.step == reclaim::Step::kWarning;
    const std::string detail =
        entry.step == reclaim::Step::kWarned && entry.due ? "grace until " + FormatIso(*entry.due) : entry.detail;
    text::Wrap((is_first ? About(entry.job) : entry.job.id) + ": " + detail,
               FormatIso(entry.time) + " " + text::Padded(NameIn(reclaim::kStepNames, entry.step), 11), 4, lines);
    if (entry.evidence) {
      Lines proof;
      text::Wrap(Proof(*entry.evidence), "    ", 4, proof);
      for (const std::string& line : proof) {
        lines.push_back(text::Paint(colour, "2", line));
      }
    }
  }
  if (!lines.empty()) {
    lines.emplace_back();
  }
  AddWinnings(reclaim::WonBy(journal), lines);
  return Join(lines, "\n") + "\n";
}

}  // namespace unidle
