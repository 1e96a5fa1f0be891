#include "report/charts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <span>

#include "base/amounts.h"
#include "base/escape.h"
#include "report/line_chart.h"
#include "report/wording.h"

namespace unidle::charts {
namespace {

constexpr double kWidth = 1000;
constexpr double kLeft = 84;
constexpr double kRight = 12;
constexpr double kTop = 10;
constexpr double kAxisHeight = 24;

// A drawing whose horizontal axis is the window.
class TimePlot {
 public:
  TimePlot(const Audited& audited, double height) : audited_(audited), bins_(audited.ledger.bins), height_(height) {}

  [[nodiscard]] double X(Time time) const {
    return kLeft + (kWidth - kLeft - kRight) * Hours(time - bins_.window().from) / Hours(bins_.window().length());
  }
  [[nodiscard]] double Y(double value) const { return kTop + height_ * (1 - value / top_); }
  void Add(const std::string& markup) { body_ += markup; }

  void AddValueAxis(double highest, std::string_view unit) {
    const double step = RoundStep(highest, 4);
    top_ = std::max(highest, 1e-3);
    for (int i = 0; i * step <= top_ * 1.0001; ++i) {
      Add(fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/><text x="{}" y="{:.1f}" text-anchor="end">{}{}</text>)",
                      kLeft, Y(i * step), kWidth - kRight, kLeft - 8, Y(i * step) + 4, FormatAmount(i * step), unit));
    }
  }

  // A see-through strip over one step, whose tooltip gives its figures.
  void AddTooltip(std::size_t bin, std::string_view figures) {
    Add(fmt::format(R"(<rect class="strip" x="{:.1f}" y="{}" width="{:.1f}" height="{}"><title>{}{}</title></rect>)",
                    X(bins_[bin].from), kTop, X(bins_[bin].to) - X(bins_[bin].from), height_,
                    TimeLabel(bins_[bin].from, true), ForHtml(figures)));
  }

  // The area under a value that is constant in each step.
  void AddArea(std::string_view style, const std::vector<double>& values) {
    std::string path = fmt::format("M{} {:.1f}", kLeft, Y(0));
    for (std::size_t i = 0; i < values.size(); ++i) {
      path += fmt::format("V{:.1f}H{:.1f}", Y(values[i]), X(bins_[i].to));
    }
    Add(fmt::format(R"(<path class="{}" d="{}V{:.1f}Z"/>)", style, path, Y(0)));
  }

  std::string Finish(std::string_view description) {
    const Span window = bins_.window();
    Duration tick = bins_.step();
    for (const int factor : {2, 3, 4, 5, 6, 10, 12, 15, 18, 20, 24, 28, 30}) {
      const Duration longer = bins_.step() * factor;
      const bool round = longer % std::chrono::days{1} == Duration() || std::chrono::days{1} % longer == Duration();
      if (round && window.length() / tick > 9) {
        tick = longer;
      }
    }
    for (Time time{(window.from.time_since_epoch() + tick - Duration{1}) / tick * tick}; time <= window.to;
         time += tick) {
      if (X(time) > kWidth - 30) {
        break;
      }
      Add(fmt::format(
          R"(<path class="tick" d="M{0:.1f} {1}v5"/><text x="{0:.1f}" y="{2}" text-anchor="middle">{3}</text>)",
          X(time), kTop + height_, kTop + height_ + 19, TimeLabel(time, tick < std::chrono::days{1})));
    }
    return fmt::format(R"(<div class="chart"><svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg></div>)",
                       kWidth, kTop + height_ + kAxisHeight, description, body_);
  }

 private:
  [[nodiscard]] std::string TimeLabel(Time time, bool with_clock) const {
    if (!wording::HasDates(audited_)) {
      return FormatDuration(time.time_since_epoch());
    }
    const std::string iso = FormatIso(time);
    if (bins_.window().length() < std::chrono::minutes{20}) {
      return iso.substr(11, 8);
    }
    return with_clock ? iso.substr(5, 5) + " " + iso.substr(11, 5) : iso.substr(0, 10);
  }

  const Audited& audited_;
  const Bins& bins_;
  double height_;
  double top_ = 1;
  std::string body_;
};

// Shorter names first, so that gpu2 comes before gpu10.
std::vector<std::size_t> NodesToDraw(const Audited& audited) {
  const History& history = audited.history;
  const std::size_t bins = audited.ledger.bins.size();
  std::vector<std::size_t> nodes;
  bool any_use = false;
  for (std::size_t node = 0; node < history.nodes.size(); ++node) {
    const bool used = std::ranges::max(std::span(audited.ledger.allocated_by_cell).subspan(node * bins, bins)) > 0;
    any_use |= used;
    if (used || (audited.ledger.has_capacity && history.nodes[node].gpus > 0)) {
      nodes.push_back(node);
    }
  }
  std::ranges::sort(nodes, {}, [&](std::size_t node) {
    const std::string_view name = history.Text(history.nodes[node].name);
    return std::tuple(name.substr(0, name.find_first_of("0123456789")), name.size(), name);
  });
  return any_use ? nodes : std::vector<std::size_t>();
}

// The level of one cell, from 0 to 8; nothing where it is unknown.
std::optional<long> Level(const Audited& audited, std::span<const std::size_t> nodes, std::size_t bin, Heat heat) {
  const Ledger& ledger = audited.ledger;
  const auto at = [&](const std::vector<float>& cells, std::size_t node) {
    return node * ledger.bins.size() + bin < cells.size() ? cells[node * ledger.bins.size() + bin] : 0;
  };
  double part = 0;
  double whole = 0;
  for (const std::size_t node : nodes) {
    if (heat == Heat::kKernel) {
      part += at(ledger.usage.kernel_by_cell, node);
      whole += at(ledger.usage.measured_by_cell, node);
      continue;
    }
    const Node& described = audited.history.nodes[node];
    part += at(ledger.allocated_by_cell, node);
    // A node of unknown size is drawn against its own busiest step.
    const double most =
        std::ranges::max(std::span(ledger.allocated_by_cell).subspan(node * ledger.bins.size(), ledger.bins.size())) /
        Hours(ledger.bins.step());
    whole += (described.gpus > 0 ? ToGpus(described.gpus) : most) *
             Hours(ledger.bins[bin].Within(described.lifetime).length());
  }
  return whole > 0 ? std::optional(std::lround(8 * std::min(part / whole, 1.0))) : std::nullopt;
}

}  // namespace

std::string LedgerBar(const Audit& audit) {
  const Ledger& ledger = audit.main().ledger;
  const double whole = wording::Whole(ledger);
  std::string body;
  double x = 0;
  for (const Bucket bucket : wording::kBucketOrder) {
    const double amount = ledger.total.hours.buckets[bucket];
    if (amount <= 0) {
      continue;
    }
    const double width = kWidth * amount / whole;
    const std::string label = wording::Label(NameOf(bucket));
    body += fmt::format(R"(<rect class="{}" x="{:.1f}" y="24" width="{:.1f}" height="56"><title>{}: {}</title></rect>)",
                        NameOf(bucket), x, std::max(width - 1, 0.3), label, wording::Amount(audit, amount));
    if (width > 38) {
      body += fmt::format(R"(<text class="on-bar" x="{:.1f}" y="57">{}</text>)", x + width / 2,
                          FormatPercent(amount / whole));
    }
    if (width > 6.6 * static_cast<double>(label.size())) {
      body += fmt::format(R"(<text x="{:.1f}" y="97" text-anchor="middle">{}</text>)", x + width / 2, label);
    }
    x += width;
  }
  const double held = whole > 0 ? kWidth * Allocated(ledger.total.hours.buckets) / whole : 0;
  for (const auto& [label, from, to] : {std::tuple("Held by jobs", 0.0, held), std::tuple("Not held", held, x)}) {
    if (to - from > 110) {
      body += fmt::format(R"(<path class="tick" d="M{:.1f} 19H{:.1f}"/><text x="{:.1f}" y="13">{}: {}</text>)", from,
                          to - 4, from, label, FormatPercent((to - from) / kWidth));
    }
  }
  return fmt::format(
      R"(<div class="chart"><svg viewBox="0 0 {} 104" role="img" aria-label="The ledger as one bar">{}</svg></div>)",
      kWidth, body);
}

std::string StackedTimeline(const Audited& audited) {
  const std::vector<Step>& steps = audited.ledger.timeline;
  std::vector<double> tops;
  tops.reserve(steps.size());
  for (const Step& step : steps) {
    tops.push_back(step.buckets.Sum() / Hours(step.span.length()));
  }
  if (tops.empty() || std::ranges::max(tops) <= 0) {
    return "";
  }
  TimePlot plot(audited, 230);
  plot.AddValueAxis(std::ranges::max(tops), " GPUs");
  std::vector<std::string> figures(steps.size());
  // Drawn from the top of the stack down, each area over the last.
  for (const Bucket bucket : std::views::reverse(wording::kBucketOrder)) {
    if (audited.ledger.total.hours.buckets[bucket] > 0) {
      plot.AddArea(NameOf(bucket), tops);
    }
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const double gpus = steps[i].buckets[bucket] / Hours(steps[i].span.length());
      tops[i] -= gpus;
      if (gpus > 1e-3) {
        figures[i] += fmt::format("\n{}: {}", wording::Label(NameOf(bucket)), FormatAmount(gpus));
      }
    }
  }
  for (std::size_t i = 0; i < steps.size(); ++i) {
    plot.AddTooltip(i, figures[i]);
  }
  return plot.Finish("GPUs in each bucket over time");
}

std::string RateLines(const Audited& audited) {
  const Ledger& ledger = audited.ledger;
  TimePlot plot(audited, 150);
  plot.AddValueAxis(100, "%");
  std::vector<std::string> figures(ledger.timeline.size());
  bool any = false;
  for (const auto& [name, rate] :
       {std::pair("occupation", &Rates::occupation), std::pair("allocation", &Rates::allocation),
        std::pair("fragmentation", &Rates::fragmentation), std::pair("utilization", &Rates::utilization)}) {
    std::string path;
    bool drawing = false;
    for (std::size_t i = 0; i < ledger.timeline.size(); ++i) {
      const std::optional<double> value = ledger.RatesOf(i, i + 1).*rate;
      if (value) {
        path += fmt::format("{}{:.1f} {:.1f}h0", drawing ? "L" : "M",
                            (plot.X(ledger.bins[i].from) + plot.X(ledger.bins[i].to)) / 2, plot.Y(100 * *value));
        figures[i] += fmt::format("\n{}: {}", name, FormatPercent(*value));
      }
      drawing = value.has_value();
    }
    any |= !path.empty();
    if (!path.empty()) {
      plot.Add(fmt::format(R"(<path class="line {}" d="{}"/>)", name, path));
    }
  }
  for (std::size_t i = 0; i < figures.size(); ++i) {
    plot.AddTooltip(i, figures[i]);
  }
  return any ? plot.Finish("Allocation, occupation, utilization and fragmentation over time") : "";
}

std::string QueueTimeline(const Audited& audited) {
  std::vector<double> waiting;
  waiting.reserve(audited.ledger.timeline.size());
  for (const Step& step : audited.ledger.timeline) {
    waiting.push_back(step.waiting / Hours(step.span.length()));
  }
  if (waiting.empty() || std::ranges::max(waiting) <= 0) {
    return "";
  }
  TimePlot plot(audited, 90);
  plot.AddValueAxis(std::ranges::max(waiting), " GPUs");
  plot.AddArea("held_back", waiting);
  for (std::size_t i = 0; i < waiting.size(); ++i) {
    plot.AddTooltip(i, "\nasked for: " + FormatAmount(waiting[i]));
  }
  return plot.Finish("GPUs that waiting jobs asked for, over time");
}

std::string HeatMap(const Audited& audited, Heat heat) {
  constexpr std::size_t kMostRows = 120;
  const Bins& bins = audited.ledger.bins;
  const std::vector<std::size_t> nodes = bins.size() == 0 ? std::vector<std::size_t>() : NodesToDraw(audited);
  if (nodes.empty() || (heat == Heat::kKernel && audited.ledger.usage.measured_by_cell.empty())) {
    return "";
  }
  const std::size_t per_row = (nodes.size() + kMostRows - 1) / kMostRows;
  const std::size_t rows = (nodes.size() + per_row - 1) / per_row;
  const double row_height = std::clamp(480 / static_cast<double>(rows), 4.0, 18.0);
  const auto label_every = static_cast<std::size_t>(std::ceil(14 / row_height));
  TimePlot plot(audited, row_height * static_cast<double>(rows));
  for (std::size_t row = 0; row < rows; ++row) {
    const auto members = std::span(nodes).subspan(row * per_row, std::min(per_row, nodes.size() - row * per_row));
    const std::string& name = audited.history.Text(audited.history.nodes[members[0]].name);
    const double y = kTop + row_height * static_cast<double>(row);
    std::array<std::string, 9> paths;
    for (std::size_t bin = 0; bin < bins.size(); ++bin) {
      if (const auto level = Level(audited, members, bin, heat)) {
        paths[static_cast<std::size_t>(*level)] +=
            fmt::format("M{:.1f} {:.1f}H{:.1f}", plot.X(bins[bin].from), y + row_height / 2, plot.X(bins[bin].to));
      }
    }
    plot.Add(fmt::format(R"(<g class="heat" stroke-width="{:.1f}"><title>{}{}</title>)",
                         row_height > 8 ? row_height - 1 : row_height, ForHtml(name),
                         members.size() > 1 ? fmt::format(" and the next {}", members.size() - 1) : ""));
    for (std::size_t level = 0; level < paths.size(); ++level) {
      if (!paths[level].empty()) {
        plot.Add(
            fmt::format(R"(<path opacity="{:.2f}" d="{}"/>)", 0.08 + 0.115 * static_cast<double>(level), paths[level]));
      }
    }
    plot.Add("</g>");
    if (row % label_every == 0) {
      plot.Add(fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)", kLeft - 8, y + row_height / 2 + 4,
                           ForHtml(Shorten(name, 11))));
    }
  }
  return plot.Finish(heat == Heat::kKernel ? "Kernel time by node over time" : "Allocation by node over time");
}

}  // namespace unidle::charts
