#include <fmt/core.h>

#include "base/amounts.h"
#include "base/escape.h"
#include "report/page.h"
#include "report/profile_report.h"
#include "report/step_chart.h"
#include "report/wording.h"

namespace unidle {
namespace {

using profile::Cause;
using profile::JobProfile;
using profile::RankProfile;

template <typename ShareOf>
std::string Bar(ShareOf share_of) {
  std::string parts;
  for (const Cause cause : profile::kAllCauses) {
    if (const double share = share_of(cause); share >= 0.0005) {
      parts += fmt::format(R"(<i class="{}" style="width:{:.2f}%" title="{}: {}"></i>)", charts::CauseStyle(cause),
                           share * 100, NameOf(cause).label, ForHtml(FormatPercent(share)));
    }
  }
  return R"(<div class="bar">)" + parts + "</div>";
}

std::string PercentCell(double share) { return page::Cell(share, ForHtml(FormatPercent(share))); }

std::string Breakdown(const JobProfile& job) {
  std::string rows;
  for (const Cause cause : profile::kAllCauses) {
    if (job.shares[cause] >= 0.0005) {
      rows += fmt::format(R"(<tr><td class="text">{}</td>{}{}</tr>)",
                          page::Key(charts::CauseStyle(cause), NameOf(cause).label), PercentCell(job.shares[cause]),
                          page::TextCell(MeaningOf(cause, job)));
    }
  }
  return R"(<div class="bars"><span>All</span>)" + Bar([&](Cause cause) { return job.shares[cause]; }) + "</div>" +
         page::Table({"<Cause", "Share", "<Meaning"}, rows);
}

std::string Timelines(const JobProfile& job) {
  std::string figures;
  for (const RankProfile* rank : RanksToShow(job, 4)) {
    const profile::StepPicture& picture = rank->picture;
    std::string keys;
    for (const Cause cause : profile::kAllCauses) {
      const auto shows = [&](const profile::StepPicture::Slice& slice) {
        return slice.cause == cause && slice.idle > 0.01F;
      };
      keys +=
          std::ranges::any_of(picture.slices, shows) ? page::Key(charts::CauseStyle(cause), NameOf(cause).label) : "";
    }
    const std::string title = (job.ranks.size() > 1 ? LabelOf(*rank) + ", " : "") +
                              (picture.step ? fmt::format("step {}", *picture.step) : "the whole trace");
    figures += page::Figure(ForHtml(title), keys, charts::StepChart(picture, rank->has_gpu_work()));
  }
  return figures + page::Note("The step is the one of median length. A column's height is the share of that moment.");
}

std::string Ranks(const JobProfile& job) {
  if (job.ranks.size() < 2) {
    return "";
  }
  std::string rows;
  for (const RankProfile& rank : job.ranks) {
    const auto share = [&](Cause cause) { return Share(rank.causes[cause], rank.span.length()); };
    const auto step_s = rank.MeanStepSeconds();
    rows += fmt::format(
        R"(<tr>{}{}{}{}{}<td style="width:45%">{}</td></tr>)", page::TextCell(LabelOf(rank)),
        page::Cell(step_s, FormatSeconds(step_s.value_or(0))), PercentCell(share(Cause::kCompute)),
        PercentCell(share(Cause::kPeerWait)),
        rank.has_gpu_work() ? PercentCell(1 - Share(rank.busy, rank.span.length())) : page::Cell({}, ""), Bar(share));
  }
  return page::Table({"<Rank", "Step", "Compute", "Peer wait", "Idle", "<Causes"}, rows);
}

std::string Kernels(const JobProfile& job) {
  std::string rows;
  for (const profile::KernelTotal& kernel : job.top_kernels) {
    const auto calls = static_cast<double>(kernel.count);
    const double each = ToSeconds(kernel.time) / calls;
    rows += fmt::format("<tr>{}{}{}{}{}</tr>", page::TextCell(Shorten(profile::ShortKernelName(kernel.name), 120)),
                        page::TextCell(KindOf(kernel)), PercentCell(Share(kernel.time, job.kernel_time)),
                        page::Cell(calls, FormatAmount(calls)), page::Cell(each * 1e6, FormatSeconds(each)));
  }
  return page::Table({"<Kernel", "<Kind", "Share of kernel time", "Calls", "Each"}, rows);
}

}  // namespace

std::string TraceSections(const JobProfile& job) {
  return page::Section("Where the time goes", Breakdown(job)) + page::Section("A step", Timelines(job)) +
         page::Section("Ranks", Ranks(job)) + page::Section("Top kernels", Kernels(job));
}

std::string HtmlReport(const ProfileView& view) {
  const JobProfile& job = view.job;
  const std::string tiles =
      (job.step_s ? page::Tile("Step", FormatSeconds(*job.step_s), "mean") : "") +
      job::PercentTile("Compute", job.has_gpu_work() ? std::optional(job.shares[Cause::kCompute]) : std::nullopt,
                       "of the traced time") +
      job::PercentTile("MFU", job.efficiency.mfu(), "of peak 16-bit arithmetic") +
      job::PercentTile("MBU", job.efficiency.mbu(), "of peak memory bandwidth") +
      job::PercentTile("Overlap", job.overlap, "of communication, with compute");
  std::vector<std::string> notes = wording::Caveats(job.notes);
  if (job.efficiency.flops) {
    notes.push_back(job::EfficiencyText(job.efficiency));
  }
  return page::Document({"Profile", ScopeOf(job), job.summary.headline},
                        R"(<div class="tiles">)" + tiles + "</div>" +
                            job::FindingsHtml(job.summary.findings, view.cost) + TraceSections(job) +
                            page::Section("What these figures rest on", page::List(notes)));
}

}  // namespace unidle
