#include "report/wording.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/amounts.h"
#include "base/plural.h"
#include "base/text.h"

namespace unidle::wording {
namespace {

struct BucketWords {
  std::string_view meaning;
  std::string_view remedy;
};

constexpr std::array<BucketWords, kBucketNames.size()> kWords = {{
    {"node down or drained", "Repair"},
    {"free, nobody waiting for it", "Lend, shrink or sell as spot"},
    {"free, a waiting job fitted", "Pool partitions, lend quota, backfill"},
    {"free, node out of CPU/RAM", "Reserve CPUs for GPUs"},
    {"free, too few or scattered", "Pack and consolidate"},
    {"free, input cannot say why", "Export more"},
    {"held, unused for a stretch", "Reclaim"},
    {"held, between kernels", "Profile the job"},
    {"kernels leave SMs unused", "Larger batches, sharing, a smaller GPU"},
    {"running kernels", ""},
    {"held, no telemetry", "Export telemetry"},
}};

std::string Period(const Audited& audited) {
  const Span window = audited.ledger.bins.window();
  if (audited.history.snapshot) {
    return "one moment";
  }
  if (!audited.history.knows.dates || window.empty()) {
    return "";
  }
  if (!HasDates(audited)) {
    return FormatDuration(window.length());
  }
  const auto shown = [&](Time time) {
    std::string text = FormatIso(time).substr(0, window.length() < std::chrono::hours{48} ? 16 : 10);
    std::ranges::replace(text, 'T', ' ');
    return text;
  };
  const std::string to = shown(window.to);
  const bool same_day = to.size() > 10 && shown(window.from).starts_with(to.substr(0, 10));
  return fmt::format("{} to {}{} ({})", shown(window.from), same_day ? to.substr(11) : to, to.size() > 10 ? " UTC" : "",
                     FormatDuration(window.length()));
}

std::string ActivityFact(const Ledger& ledger) {
  const Activity& activity = ledger.activity;
  std::vector<std::string> parts;
  for (const auto& [name, mean] :
       {std::pair("kernel", activity.kernel), std::pair("SM", activity.sm), std::pair("occupancy", activity.occupancy),
        std::pair("tensor", activity.tensor), std::pair("memory bus", activity.dram)}) {
    if (const auto value = mean.value()) {
      parts.push_back(fmt::format("{} {}", name, FormatPercent(*value)));
    }
  }
  return parts.empty() ? "" : "Activity while held: " + Join(parts, ", ");
}

std::string FailureFact(const Reliability& reliability) {
  if (!reliability.cluster_mttf_hours) {
    return "";
  }
  return fmt::format("Failures: {} (Xid {}, ECC {}, other {}), one every {}", reliability.failures.size(),
                     reliability.Count(FailureCause::kXid), reliability.Count(FailureCause::kEcc),
                     reliability.Count(FailureCause::kNode), FormatDurationOf(*reliability.cluster_mttf_hours * 3600));
}

}  // namespace

std::string Label(std::string_view key) {
  std::string label = key.starts_with("gpu") ? "GPU" + std::string(key.substr(3)) : std::string(key);
  std::ranges::replace(label, '_', ' ');
  return label;
}

std::string_view Meaning(Bucket bucket) { return kWords[static_cast<std::size_t>(bucket)].meaning; }
std::string_view Remedy(Bucket bucket) { return kWords[static_cast<std::size_t>(bucket)].remedy; }
std::string_view GroupName(const Group& group) { return group.name.empty() ? std::string_view("unknown") : group.name; }

std::string Amount(const Audit& audit, double amount) { return Plural(amount, audit.period ? "GPU-hour" : "GPU"); }

std::string Money(const Audit& audit, double cost) {
  return FormatMoney(cost, audit.currency) + (audit.period ? "" : "/h");
}

double Whole(const Ledger& ledger) { return ledger.total.hours.buckets.Sum(); }

bool HasDates(const Audited& audited) {
  constexpr Time kYear1980{std::chrono::days{3652}};
  return !audited.history.snapshot && audited.history.knows.dates && audited.ledger.bins.window().to > kYear1980;
}

std::string Scope(const Audit& audit) {
  const Ledger& ledger = audit.main().ledger;
  std::vector<std::string> parts;
  if (!audit.accounts.empty()) {
    parts.push_back((audit.accounts.size() == 1 ? "account " : "accounts ") + Join(audit.accounts, " and "));
  }
  if (!audit.user.empty()) {
    parts.push_back("user " + audit.user);
  }
  if (!audit.job.empty()) {
    parts.push_back("job " + audit.job);
  }
  const double hours = Hours(ledger.bins.window().length());
  if (ledger.has_capacity && hours > 0) {
    parts.push_back(Plural(Whole(ledger) / hours, "GPU"));
  }
  if (const std::string period = Period(audit.main()); !period.empty()) {
    parts.push_back(period);
  }
  if (ledger.jobs > 0) {
    parts.push_back(Counted(static_cast<std::size_t>(ledger.jobs), "GPU job"));
  }
  return parts.empty() ? "no GPU jobs" : Join(parts, ", ");
}

std::string Headline(const Audit& audit) {
  const Ledger& ledger = audit.main().ledger;
  const Account& hours = ledger.total.hours;
  if (!ledger.has_allocation) {
    return ledger.has_capacity ? Amount(audit, Whole(ledger)) + "; the input does not say how many were allocated"
                               : "The input does not say how many GPUs the jobs held";
  }
  const std::string size =
      fmt::format("{} ({})", Amount(audit, Whole(ledger)), Money(audit, ledger.total.cost.buckets.Sum()));
  if (Whole(ledger) <= 0) {
    return hours.overcommitted > 0 ? "No capacity, and " + Amount(audit, hours.overcommitted) + " allocated beyond it"
                                   : "No GPU time was allocated";
  }
  std::string text = ledger.has_capacity ? fmt::format("{}: {} allocated", size,
                                                       FormatPercent(Allocated(hours.buckets) / Whole(ledger)))
                                         : size + " allocated";
  if (audit.is_selection()) {
    text += ", " + FormatPercent(hours.allocated() / ledger.cluster_allocated) + " of everyone's";
  }
  if (Measured(hours.buckets) - hours.suspended <= 1e-9) {
    return text;
  }
  const bool partly = hours.buckets[Bucket::kUnmeasured] > 0.01 * Whole(ledger);
  return fmt::format("{}, {}{} working", text, partly ? "at least " : "",
                     FormatPercent(hours.buckets[Bucket::kWorking] / Whole(ledger)));
}

std::string Coverage(const Audit& audit) {
  const Ledger& ledger = audit.main().ledger;
  const auto coverage = ledger.TelemetryCoverage();
  if (!coverage) {
    return "";
  }
  return *coverage > 0 ? "Telemetry covers " + FormatPercent(*coverage) + " of allocated time"
                       : "No telemetry, so work cannot be told from idling";
}

std::string Size(const Audit& audit, const Finding& finding) {
  if (!finding.gpu_hours) {
    return "size unknown";
  }
  std::string prefix;
  if (const auto least = finding.at_least_gpu_hours;
      least && FormatAmount(*least) != FormatAmount(*finding.gpu_hours)) {
    prefix = *least > 0 ? FormatAmount(*least) + " to " : "up to ";
  }
  return fmt::format("{}{}, {}", prefix, Amount(audit, *finding.gpu_hours), Money(audit, finding.cost.value_or(0)));
}

std::string Back(const Gain& gain) {
  return gain.gpu_hours() <= -0.005 ? "its fix loses " + FormatAmount(-gain.gpu_hours())
                                    : FormatAmount(std::max(gain.gpu_hours(), 0.0)) + " back";
}

std::string GainSize(const Audit& audit, const Gain& gain) {
  const std::string before = FormatDurationOf(gain.mean_delay_before_s);
  const std::string after = FormatDurationOf(gain.mean_delay_after_s);
  return (gain.gpu_hours() >= 0.005 ? Amount(audit, gain.gpu_hours()) + ", " + Money(audit, std::max(gain.cost, 0.0))
                                    : "no GPU-hours") +
         (gain.gpu_hours() <= -0.005 ? ", and loses " + FormatAmount(-gain.gpu_hours()) : "") +
         (before == after ? "" : fmt::format("; mean delay {} to {}", before, after));
}

std::string Replayed(const Audit& audit, const Finding& finding) {
  if (!finding.gain) {
    return finding.why_no_gain.empty() ? "" : "Not replayed: " + finding.why_no_gain + ".";
  }
  const Gain& gain = *finding.gain;
  return fmt::format("Replayed: {}. That gives back {}.", gain.change, GainSize(audit, gain)) +
         (gain.freed_gpu_hours >= 0.005 && gain.unblocked_gpu_hours >= 0.005
              ? fmt::format(" Of those GPU-hours, {} are no longer held, and {} no longer stand free while jobs wait.",
                            FormatAmount(gain.freed_gpu_hours), FormatAmount(gain.unblocked_gpu_hours))
              : "") +
         (gain.caveats.empty() ? "" : " " + Join(gain.caveats, " "));
}

std::vector<std::string> FurtherSettings(const Finding& finding) {
  const auto is_shown = [&](const std::string& line) { return std::ranges::count(finding.fix, line) > 0; };
  return !finding.gain || std::ranges::all_of(finding.gain->settings, is_shown) ? std::vector<std::string>()
                                                                                : finding.gain->settings;
}

std::string Owners(const Finding& finding, std::size_t most) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(most, finding.owners.size()); ++i) {
    names.push_back(finding.owners[i].name);
  }
  return Join(names, ", ");
}

std::vector<std::string> Facts(const Audit& audit) {
  const Ledger& ledger = audit.main().ledger;
  std::vector<std::string> facts;
  if (const auto& waits = ledger.waits; waits && waits->runs > 0) {
    facts.push_back(fmt::format("Queue waits: median {}, 95th percentile {}, longest {}", FormatDuration(waits->median),
                                FormatDuration(waits->p95), FormatDuration(waits->longest)));
  }
  if (const auto& waits = ledger.waits; waits && waits->unstarted > 0) {
    const std::string jobs = Counted(static_cast<std::size_t>(waits->unstarted), "job");
    facts.push_back(audit.period ? fmt::format("Still waiting at the end: {}, the oldest for {}", jobs,
                                               FormatDuration(waits->longest_unstarted))
                                 : fmt::format("Waiting: {}, for {}", jobs, Amount(audit, waits->gpu_hours)));
  }
  facts.push_back(ActivityFact(ledger));
  facts.push_back(FailureFact(ledger.reliability));
  if (const Mean& power = audit.is_selection() ? ledger.activity.power_w : ledger.usage.sampled.power_w;
      power.weight > 0) {
    facts.push_back(fmt::format("{} {} {}, for the GPUs that report power", audit.period ? "Energy:" : "Power:",
                                FormatAmount(power.sum / 1000), audit.period ? "kWh" : "kW"));
  }
  if (ledger.total.hours.suspended > 0) {
    facts.push_back("Suspended: " + Amount(audit, ledger.total.hours.suspended) + ", counted as idle");
  }
  if (audit.period && audit.snapshot && audit.snapshot->ledger.has_capacity && audit.snapshot->ledger.has_allocation) {
    const Account& now = audit.snapshot->ledger.total.hours;
    facts.push_back(fmt::format("At the time of export: {} of {} allocated, {} down", FormatAmount(now.allocated()),
                                Plural(now.buckets.Sum(), "GPU"), FormatAmount(now.buckets[Bucket::kDown])));
  }
  std::erase(facts, "");
  return facts;
}

std::vector<std::string> Caveats(const Notes& notes) {
  std::vector<std::string> lines;
  for (const Warning& warning : notes.warnings()) {
    if (warning.id == "skipped_records") {
      continue;
    }
    const bool more = warning.count > std::ssize(warning.examples) + 1;
    lines.push_back(
        warning.message +
        (warning.examples.empty() ? "" : fmt::format(" ({}{})", Join(warning.examples, ", "), more ? ", ..." : "")));
  }
  for (const Skipped& skipped : notes.skipped()) {
    lines.push_back(fmt::format("skipped {}: {}{} (first at {}:{})",
                                Counted(static_cast<std::size_t>(skipped.count), "record"), skipped.cause,
                                skipped.value.empty() ? "" : ": " + skipped.value, skipped.file, skipped.line));
  }
  return lines;
}

}  // namespace unidle::wording
