#include "report/step_chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/amounts.h"
#include "base/escape.h"
#include "report/line_chart.h"

namespace unidle::charts {
namespace {

using profile::Cause;
using Slice = profile::StepPicture::Slice;

constexpr double kLeft = 84;
constexpr double kInner = 900;
constexpr double kLane = 28;
constexpr double kPitch = 34;

// One column for each slice, as high as its share. Equal neighbours are joined.
template <typename Height>
std::string Columns(const std::vector<Slice>& slices, double top, Cause cause, std::string_view title, Height height) {
  const double width = kInner / static_cast<double>(slices.size());
  const auto level = [&](std::size_t i) { return std::ceil(std::min(1.0F, height(slices[i])) * kLane - 0.02); };
  std::string path;
  for (std::size_t i = 0, end = 0; i < slices.size(); i = end) {
    for (end = i + 1; end < slices.size() && level(end) == level(i);) {
      ++end;
    }
    if (level(i) > 0) {
      path += fmt::format("M{:g} {:g}h{:g}v-{:g}h-{:g}z", kLeft + width * static_cast<double>(i), top + kLane,
                          width * static_cast<double>(end - i), level(i), width * static_cast<double>(end - i));
    }
  }
  return path.empty()
             ? ""
             : fmt::format(R"(<path class="{}" d="{}"><title>{}</title></path>)", CauseStyle(cause), path, title);
}

std::string Phases(const profile::StepPicture& picture, double top) {
  constexpr double kLetter = 6.6;
  std::string svg;
  for (const profile::StepPicture::Label& phase : picture.phases) {
    const double x = kLeft + kInner * Share(phase.time.from - picture.time.from, picture.time.length());
    const double width = kInner * Share(phase.time.length(), picture.time.length());
    svg += fmt::format(
        R"(<rect class="phase" x="{:.1f}" y="{}" width="{:.1f}" height="{}"><title>{}: {}</title></rect>)", x, top,
        std::max(1.0, width - 1), kLane, ForHtml(phase.name), FormatSeconds(ToSeconds(phase.time.length())));
    if (width > 8 * kLetter) {
      svg += fmt::format(R"(<text x="{:.1f}" y="{}">{}</text>)", x + 4, top + 18,
                         ForHtml(Shorten(phase.name, static_cast<std::size_t>((width - 8) / kLetter))));
    }
  }
  return svg;
}

std::string TimeAxis(Nanos length, double top) {
  const bool in_millis = length >= 2 * kMillisecond;
  const double end = Share(length, in_millis ? kMillisecond : kMicrosecond);
  const double step = RoundStep(end, 10);
  std::string svg;
  for (int i = 0; i * step < end * 0.985; ++i) {
    svg += fmt::format(
        R"(<path class="tick" d="M{0:.1f} {1}v5"/><text x="{0:.1f}" y="{2}" text-anchor="middle">{3} {4}</text>)",
        kLeft + kInner * i * step / end, top, top + 19, FormatAmount(i * step), in_millis ? "ms" : "us");
  }
  return svg;
}

}  // namespace

std::string CauseStyle(Cause cause) { return "cause-" + std::string(NameOf(cause).key); }

std::string StepChart(const profile::StepPicture& picture, bool has_gpu) {
  if (picture.time.empty()) {
    return "";
  }
  std::string svg;
  double top = 4;
  const auto lane = [&](const char* label, const std::string& body) {
    if (!body.empty()) {
      svg += fmt::format(R"(<text x="{}" y="{}" text-anchor="end">{}</text><path class="grid" d="M{} {}h{}"/>{})",
                         kLeft - 8, top + 18, label, kLeft, top + kLane, kInner, body);
      top += kPitch;
    }
  };
  lane("host", Phases(picture, top));
  lane("compute",
       Columns(picture.slices, top, Cause::kCompute, "compute", [](const Slice& slice) { return slice.compute; }));
  lane("collectives", Columns(picture.slices, top, Cause::kTransfer, "collectives",
                              [](const Slice& slice) { return slice.communication; }));
  lane("copies",
       Columns(picture.slices, top, Cause::kHostCopy, "copies", [](const Slice& slice) { return slice.copy; }));
  std::string idle;
  for (const Cause cause : profile::kAllCauses) {
    idle += Columns(picture.slices, top, cause, NameOf(cause).label,
                    [&](const Slice& slice) { return slice.cause == cause ? slice.idle : 0; });
  }
  lane(has_gpu ? "GPU idle" : "activity", idle);
  return fmt::format(
      R"(<div class="chart"><svg viewBox="0 0 1000 {}" role="img" aria-label="The timeline of a step">{}{}</svg></div>)",
      top + 20, svg, TimeAxis(picture.time.length(), top - 6));
}

}  // namespace unidle::charts
