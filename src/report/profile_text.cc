#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/text.h"
#include "report/profile_report.h"

namespace unidle {
namespace {

using profile::Cause;
using profile::JobProfile;
using profile::RankProfile;

std::string Bar(double share, std::size_t width) {
  const auto filled = std::min(width, static_cast<std::size_t>(std::lround(share * static_cast<double>(width))));
  std::string bar;
  for (std::size_t i = 0; i < width; ++i) {
    bar += i < filled ? "█" : " ";
  }
  return bar;
}

void AddRanks(const JobProfile& job, std::size_t most, bool colour, text::Lines& lines) {
  std::vector<text::Lines> rows{{"", "step", "compute", "transfer", "peer wait", "idle", "most of it"}};
  if (!job.has_gpu_work()) {
    rows[0] = {"", "step", "CPU operators", "collectives", "data loader"};
  }
  for (const RankProfile* rank : RanksToShow(job, most)) {
    const auto share = [&](Nanos time) { return FormatPercent(Share(time, rank->span.length())); };
    const Cause largest = std::ranges::max(profile::kAllCauses, {},
                                           [&](Cause cause) { return IsIdle(cause) ? rank->causes[cause] : -1; });
    rows.push_back(
        {Shorten(LabelOf(*rank), 16), rank->MeanStepSeconds() ? FormatSeconds(*rank->MeanStepSeconds()) : "-",
         share(rank->causes[Cause::kCompute]), share(rank->causes[Cause::kTransfer] + rank->causes[Cause::kUnsplit]),
         share(rank->causes[Cause::kPeerWait]), share(rank->span.length() - rank->busy),
         std::string(NameOf(largest).label)});
    if (!job.has_gpu_work()) {
      rows.back().resize(2);
      for (const Cause cause : {Cause::kCpuOperator, Cause::kCollectiveCall, Cause::kDataLoader}) {
        rows.back().push_back(share(rank->causes[cause]));
      }
    }
  }
  text::Lines table = text::Table(rows);
  table[0] = text::Paint(colour, "2", table[0]);
  std::ranges::move(table, std::back_inserter(lines));
  if (job.ranks.size() > most) {
    lines.push_back(fmt::format("and {}: see --details", Counted(job.ranks.size() - most, "more rank")));
  }
}

void AddKernels(const JobProfile& job, std::size_t most, bool colour, text::Lines& lines) {
  for (std::size_t i = 0; i < std::min(most, job.top_kernels.size()); ++i) {
    const profile::KernelTotal& kernel = job.top_kernels[i];
    if (i == 0) {
      lines.push_back(text::Paint(colour, "2", "share   calls  top kernels"));
    }
    lines.push_back(
        text::Fit(fmt::format("{:>5} {:>7}  {}", FormatPercent(Share(kernel.time, job.kernel_time)),
                              FormatAmount(static_cast<double>(kernel.count)), profile::ShortKernelName(kernel.name))));
  }
}

}  // namespace

std::string LabelOf(const RankProfile& rank) {
  return rank.rank ? fmt::format("rank {}", *rank.rank) : std::filesystem::path(rank.file).filename().string();
}

std::string MeaningOf(Cause cause, const JobProfile& job) {
  const std::string_view meaning = NameOf(cause).meaning;
  return std::string(job.has_gpu_work() ? meaning : meaning.substr(meaning.find(' ') + 1));
}

std::string_view KindOf(const profile::KernelTotal& kernel) {
  if (kernel.traits.is_collective) {
    return "collective";
  }
  return kernel.traits.is_matrix ? "matrix" : "other";
}

std::vector<const RankProfile*> RanksToShow(const JobProfile& job, std::size_t most) {
  std::vector<const RankProfile*> ranks;
  std::ranges::transform(job.ranks, std::back_inserter(ranks), [](const RankProfile& rank) { return &rank; });
  if (ranks.size() > most) {
    std::ranges::stable_sort(ranks, {}, &RankProfile::waited_for_ranks);
    ranks[most - 1] = ranks.back();
    ranks.resize(most);
    std::ranges::sort(ranks);
  }
  return ranks;
}

std::string ScopeOf(const JobProfile& job) {
  const RankProfile& first = *job.Counted()[0];
  std::vector<std::string> parts;
  if (job.gpus) {
    parts.push_back(job.gpu_model.empty() ? Counted(static_cast<std::size_t>(*job.gpus), "GPU")
                                          : fmt::format("{} x {}", *job.gpus, job.gpu_model));
  }
  if (job.ranks.size() > 1 || first.world_size > 1) {
    parts.push_back(job.ranks.size() > 1 ? Counted(job.ranks.size(), "trace") : LabelOf(first));
  }
  std::string steps = first.steps.empty() ? "no steps" : Counted(first.steps.size(), "step");
  // The rest is mostly work that was launched before the first step.
  if (!first.steps.empty() && Share(first.StepsLength(), first.span.length()) < 0.9) {
    steps += " filling " + FormatSeconds(ToSeconds(first.StepsLength())) + " of";
  } else {
    steps += " in";
  }
  parts.push_back(steps + " " + FormatSeconds(ToSeconds(first.span.length())));
  return Join(parts, ", ");
}

void AddBreakdown(const JobProfile& job, bool colour, bool details, text::Lines& lines) {
  for (const Cause cause : profile::kAllCauses) {
    const double share = job.shares[cause];
    if (share >= 0.005 || (details && share > 0)) {
      const char* style = cause == Cause::kCompute ? "32" : (IsIdle(cause) ? "33" : "34");
      lines.push_back(fmt::format("{} {} {:>5}  {}", text::Padded(NameOf(cause).label, 16),
                                  text::Paint(colour, style, Bar(share, 22)), FormatPercent(share),
                                  text::Paint(colour, "2", MeaningOf(cause, job))));
    }
  }
}

std::string TerminalReport(const ProfileView& view, bool colour, bool details) {
  const JobProfile& job = view.job;
  text::Lines lines{ForTerminal(ScopeOf(job)), text::Paint(colour, "1", job.summary.headline), ""};
  AddBreakdown(job, colour, details, lines);
  std::vector<std::string> facts{job::EfficiencyText(job.efficiency)};
  if (!job.efficiency.flops && job.has_gpu_work()) {
    facts[0] = "MFU needs record_shapes=True, --flops-per-step, or --parameters and --tokens-per-step";
  }
  if (job.overlap) {
    facts.push_back(FormatPercent(*job.overlap) + " of communication overlaps compute");
  }
  std::erase(facts, "");
  if (!facts.empty()) {
    text::Wrap(Join(facts, "; ") + ".", "", 0, lines);
  }
  if (job.ranks.size() > 1) {
    lines.emplace_back();
    AddRanks(job, details ? job.ranks.size() : 8, colour, lines);
  }
  if (!job.top_kernels.empty()) {
    lines.emplace_back();
    AddKernels(job, details ? job.top_kernels.size() : 3, colour, lines);
  }
  lines.emplace_back();
  job::AddFindings(job.summary.findings, view.cost, colour, lines);
  return Join(lines, "\n") + "\n";
}

}  // namespace unidle
