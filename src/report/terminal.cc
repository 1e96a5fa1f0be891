#include "report/terminal.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/text.h"
#include "report/comparison.h"
#include "report/text.h"
#include "report/wording.h"

namespace unidle {
namespace {

constexpr std::size_t kRows = 24;

using text::Fit;
using text::kColumns;
using text::Lines;
using text::Padded;
using text::Wrap;

// The line under a finding in the summary.
std::string FirstStep(const Finding& finding) {
  const auto is_ours = [](const std::string& line) { return line.starts_with("unidle "); };
  const auto fits = [](const std::string& line) { return CountCharacters(line) + 3 <= kColumns; };
  const std::vector<std::string> settings = finding.gain ? finding.gain->settings : std::vector<std::string>();
  std::string command = settings.empty() ? finding.fix[0] : settings[0];
  const auto count = std::ranges::count_if(settings, [](const std::string& line) { return !line.starts_with('#'); });
  if (const std::string marked =
          fmt::format("{}{} 1 of {} lines", command, command.contains("  # ") ? ";" : "  #", count);
      count > 1 && fits(marked)) {
    command = marked;
  }
  // What did not help in the replay is to be tried out, and not pasted.
  if (const auto trial = std::ranges::find_if(finding.fix, is_ours);
      settings.empty() && finding.gain && finding.gain->gpu_hours() < 0 && trial != finding.fix.end()) {
    command = *trial;
  }
  // Half a command is worse than none.
  return is_ours(command) || fits(command) ? "   " + ForTerminal(command) : Fit("   " + finding.advice);
}

class Printer {
 public:
  Printer(const Audit& audit, const TerminalOptions& options)
      : audit_(audit), ledger_(audit.main().ledger), options_(options) {}

  std::string Print() {
    lines_.push_back(Paint("1", Fit((audit_.synthetic ? "Synthetic: " : "") + wording::Scope(audit_))));
    lines_.push_back(Fit(wording::Headline(audit_)));
    if (wording::Whole(ledger_) > 0) {
      AddLedger();
    }
    if (options_.by) {
      AddTable(*options_.by, ledger_.By(*options_.by).size());
    } else if (options_.details) {
      AddDetails();
    } else {
      AddSummary();
    }
    return Join(lines_, "\n") + "\n";
  }

 private:
  [[nodiscard]] std::string Paint(std::string_view code, const std::string& line) const {
    return text::Paint(options_.colour, code, line);
  }

  void AddLedger() {
    constexpr int kBarWidth = 10;
    const Account& hours = ledger_.total.hours;
    const double largest = std::ranges::max(hours.buckets.values);
    lines_.push_back(Paint("2", fmt::format("{:23}{:>11}{:>6}{:>12}", "", audit_.period ? "GPU-hours" : "GPUs", "share",
                                            ledger_.prices_assumed() ? "cost*" : "cost")));
    for (const Bucket bucket : wording::kBucketOrder) {
      const double amount = hours.buckets[bucket];
      if (amount < 1e-9) {
        continue;
      }
      std::string bar;
      const auto length = std::lround(kBarWidth * amount / largest);
      for (int i = 0; i < kBarWidth; ++i) {
        bar += i < length ? "█" : " ";
      }
      const char* colour = IsAllocated(bucket) && bucket != Bucket::kUnmeasured ? "33" : "34";
      lines_.push_back(fmt::format("{:13}{}{:>11}{:>6}{:>12} {}", wording::Label(NameOf(bucket)),
                                   Paint(bucket == Bucket::kWorking ? "32" : colour, bar), FormatAmount(amount),
                                   FormatPercent(amount / wording::Whole(ledger_)),
                                   wording::Money(audit_, ledger_.total.cost.buckets[bucket]),
                                   Paint("2", std::string(wording::Meaning(bucket)))));
    }
    Lines notes{wording::Coverage(audit_), ledger_.prices_assumed() ? "*Assumed prices: set --price" : ""};
    std::erase(notes, "");
    if (!notes.empty()) {
      lines_.push_back(Paint("2", Fit(Join(notes, ". ") + ".")));
    }
  }

  // "By user: a 40%, b 25%", with as many as fit.
  [[nodiscard]] std::string Leaders(Dimension dimension) const {
    const std::vector<Group>& groups = ledger_.By(dimension);
    if (groups.empty() ||
        (groups.size() == 1 && (groups[0].name.empty() || dimension != Dimension::kUser || audit_.is_selection()))) {
      return "";
    }
    std::string line = fmt::format("By {}:", wording::Label(kDimensionNames[static_cast<std::size_t>(dimension)]));
    const std::size_t bare = line.size();
    for (const Group& group : groups) {
      if (group.hours.allocated() <= 0) {
        break;
      }
      const std::string entry =
          fmt::format("{} {} {}", line.size() > bare ? "," : "", Shorten(ForTerminal(wording::GroupName(group)), 28),
                      FormatPercent(group.hours.allocated() / ledger_.total.hours.allocated()));
      if (CountCharacters(line + entry) > kColumns) {
        break;
      }
      line += entry;
    }
    return line.size() > bare ? line : "";
  }

  [[nodiscard]] std::string Footer(std::size_t shown) const {
    const std::size_t rest = audit_.findings.size() - shown;
    const bool blind = !ledger_.has_allocation || ledger_.TelemetryCoverage() < 0.5 ||
                       ledger_.total.hours.buckets[Bucket::kUnexplained] > 0;
    if (rest > 0) {
      return fmt::format("{}: see --details, or --html FILE for a page to forward.", Counted(rest, "more finding"));
    }
    return std::string(audit_.findings.empty() ? "" : "Evidence: --details. ") +
           (blind ? "To see more, add exports: --how-to-export." : "A page to forward: --html FILE.");
  }

  void AddSummary() {
    Lines context{Leaders(Dimension::kUser)};
    if (context[0].empty()) {
      context[0] = Leaders(Dimension::kAccount);
    }
    if (context[0].empty()) {
      context[0] = Leaders(Dimension::kPartition);
    }
    for (const Dimension dimension : {Dimension::kOutcome, Dimension::kGpuModel}) {
      context.push_back(Leaders(dimension));
    }
    for (const std::string& fact : wording::Facts(audit_)) {
      context.push_back(Fit(fact));
    }
    std::erase(context, "");

    // The findings come first, then one line on whose the hours were, then whatever else fits.
    const bool replayed = audit_.replay && audit_.replay->together;
    const std::size_t room = kRows - lines_.size() - (replayed ? 3 : 2);
    const std::size_t shown = std::min({audit_.findings.size(), (room - 1) / 2, std::size_t{5}});
    const std::size_t spare = room - 2 * shown;
    context.resize(std::min(context.size(), spare));
    const bool airy = spare >= context.size() + 2;
    if (airy && !context.empty()) {
      lines_.emplace_back();
    }
    lines_.insert(lines_.end(), context.begin(), context.end());
    if (spare > context.size()) {
      lines_.emplace_back();
    }
    lines_.push_back(Paint("1", audit_.findings.empty() ? "No findings in this input." : "Do first"));
    for (std::size_t i = 0; i < shown; ++i) {
      const Finding& finding = audit_.findings[i];
      std::string line = fmt::format("{}. {}: {}", i + 1, finding.title, wording::Size(audit_, finding));
      if (finding.gain) {
        const std::string back = "; " + wording::Back(*finding.gain);
        // The cost gives way to it.
        if (CountCharacters(line) + back.size() > kColumns && line.contains(", ")) {
          line.erase(line.rfind(", "));
        }
        line += back;
      }
      for (std::size_t owners = std::min<std::size_t>(finding.owners.size(), 2); owners > 0 && !line.ends_with(')');
           --owners) {
        const std::string longer = fmt::format("{} ({})", line, wording::Owners(finding, owners));
        if (CountCharacters(longer) <= kColumns) {
          line = longer;
        }
      }
      lines_.push_back(Fit(line));
      lines_.push_back(Paint("36", FirstStep(finding)));
    }
    if (replayed) {
      lines_.push_back(Fit("All fixes, replayed: " + wording::GainSize(audit_, *audit_.replay->together)));
    }
    lines_.push_back(Paint("2", Footer(shown)));
  }

  void AddTable(Dimension dimension, std::size_t most) {
    const std::vector<Group>& groups = ledger_.By(dimension);
    lines_.emplace_back();
    lines_.push_back(Paint("1", fmt::format("{:24}{:>11}{:>12}{:>8}{:>6}{:>11}{:>8}",
                                            wording::Label(kDimensionNames[static_cast<std::size_t>(dimension)]),
                                            "allocated", "cost", "working", "idle", "unmeasured", "runs")));
    for (const Group& group : std::span(groups).first(std::min(most, groups.size()))) {
      const Buckets& buckets = group.hours.buckets;
      const auto share = [&](Bucket bucket) {
        const bool known = Allocated(buckets) > 0 && (Measured(buckets) > 0 || bucket == Bucket::kUnmeasured);
        return known ? FormatPercent(buckets[bucket] / Allocated(buckets)) : "-";
      };
      lines_.push_back(fmt::format("{}{:>11}{:>12}{:>8}{:>6}{:>11}{:>8}", Padded(wording::GroupName(group), 24),
                                   FormatAmount(group.hours.allocated()),
                                   wording::Money(audit_, group.cost.allocated()), share(Bucket::kWorking),
                                   share(Bucket::kIdle), share(Bucket::kUnmeasured), group.runs));
    }
  }

  void AddCommands(const Lines& commands) {
    for (const std::string& line : commands) {
      lines_.push_back(Paint("36", "     " + ForTerminal(line)));
    }
  }

  void AddTogether() {
    if (!audit_.replay || !audit_.replay->together) {
      return;
    }
    const Gain& gain = *audit_.replay->together;
    lines_.emplace_back();
    lines_.push_back(Paint("1", "All fixes, replayed: " + wording::GainSize(audit_, gain)));
    Wrap("Together: " + gain.change + ".", "   ", 3, lines_);
    AddCommands(gain.settings);
    if (audit_.replay->fidelity) {
      Wrap(comparison::FidelityText(*audit_.replay->fidelity), "   ", 3, lines_);
    }
  }

  void AddDetails() {
    lines_.emplace_back();
    for (const std::string& fact : wording::Facts(audit_)) {
      Wrap(fact, "", 2, lines_);
    }
    Lines causes;
    for (const HoldCause cause : HoldCauses::Keys()) {
      if (ledger_.held_back[cause] > 0) {
        causes.push_back(wording::Label(NameOf(cause)) + " " + FormatAmount(ledger_.held_back[cause]));
      }
    }
    if (!causes.empty()) {
      Wrap("Held back by: " + Join(causes, ", "), "", 2, lines_);
    }
    std::size_t number = 0;
    for (const Finding& finding : audit_.findings) {
      lines_.emplace_back();
      lines_.push_back(
          Paint("1", ForTerminal(fmt::format("{}. {}: {}", ++number, finding.title, wording::Size(audit_, finding)))));
      for (const Evidence& evidence : finding.evidence) {
        Wrap(evidence.text, "   ", 3, lines_);
      }
      if (!finding.owners.empty()) {
        Wrap("Owners: " + wording::Owners(finding, finding.owners.size()), "   ", 5, lines_);
      }
      if (!finding.jobs.empty()) {
        Wrap("Largest jobs: " + Join(finding.jobs, ", "), "   ", 5, lines_);
      }
      Wrap(finding.advice, "   ", 3, lines_);
      AddCommands(finding.fix);
      if (const std::string replayed = wording::Replayed(audit_, finding); !replayed.empty()) {
        Wrap(replayed, "   ", 3, lines_);
      }
      AddCommands(wording::FurtherSettings(finding));
    }
    AddTogether();
    for (const Dimension dimension : {Dimension::kUser, Dimension::kAccount, Dimension::kPartition,
                                      Dimension::kGpuModel, Dimension::kKind, Dimension::kOutcome}) {
      if (std::ranges::any_of(ledger_.By(dimension), [](const Group& group) { return !group.name.empty(); })) {
        AddTable(dimension, 10);
      }
    }
  }

  const Audit& audit_;
  const Ledger& ledger_;
  const TerminalOptions& options_;
  Lines lines_;
};

}  // namespace

std::string TerminalReport(const Audit& audit, const TerminalOptions& options) {
  return Printer(audit, options).Print();
}

std::string TerminalWarnings(const Notes& notes) {
  Lines lines;
  for (const std::string& caveat : wording::Caveats(notes)) {
    lines.push_back("warning: " + ForTerminal(caveat) + "\n");
  }
  return Join(lines, "");
}

}  // namespace unidle
