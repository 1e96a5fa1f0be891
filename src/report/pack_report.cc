#include "report/pack_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/text.h"
#include "report/json_values.h"
#include "report/line_chart.h"
#include "report/page.h"
#include "report/text.h"
#include "report/wording.h"

namespace unidle {
namespace {

using replay::Packing;
using replay::PackingResult;
using replay::Spread;

bool IsProtocol(const Packing& packing) { return packing.options.inflate_to.has_value(); }

// The figure that policies are compared by: the paper's, at 100% arrived, or else the last.
Spread Score(const Packing& packing, const PackingResult& result) {
  return IsProtocol(packing) && result.At(100) != nullptr ? result.At(100)->allocated : result.allocated;
}

std::int64_t Refused(const PackingResult& result) {
  return std::accumulate(result.refused_pods.begin(), result.refused_pods.end(), std::int64_t{0});
}

std::string Scope(const Packing& packing) {
  const std::string cluster = Counted(packing.problem.nodes.size(), "node") + ", " +
                              Counted(static_cast<std::size_t>(packing.gpus), "GPU") + ", " +
                              Counted(static_cast<std::size_t>(packing.pods), "pod");
  if (IsProtocol(packing)) {
    return fmt::format("{} inflated to {}, {}", cluster, FormatPercent(*packing.options.inflate_to),
                       Counted(packing.options.seeds, "seed"));
  }
  return cluster + " asking for " + FormatPercent(packing.asked_gpus / static_cast<double>(packing.gpus));
}

std::string Headline(const Packing& packing) {
  const PackingResult& best =
      *std::ranges::max_element(packing.results, {}, [&](const PackingResult& r) { return Score(packing, r).mean; });
  const auto tied = std::ranges::count_if(packing.results, [&](const PackingResult& r) {
    return std::round(Score(packing, r).mean * 100) == std::round(Score(packing, best).mean * 100);
  });
  const std::string who = tied > 1 ? fmt::format("{} policies tie: each", tied) : std::string(NameOf(best.policy));
  return fmt::format("{} allocates {:.2f}% of the GPUs{}", who, Score(packing, best).mean,
                     packing.ceiling ? fmt::format("; the ceiling for this mix is {:.2f}%", *packing.ceiling) : "");
}

std::string Figures(const Spread& spread) {
  return fmt::format("{:.2f}%", spread.mean) + (spread.deviation ? fmt::format(" ±{:.2f}", *spread.deviation) : "");
}

struct Row {
  std::string policy;
  std::vector<std::pair<double, std::string>> cells;
};

text::Lines Headings(const Packing& packing) {
  if (!IsProtocol(packing)) {
    return {"policy", "allocated", "pods refused", "free GPUs fragmented", "CPU time"};
  }
  return {"policy", packing.results[0].At(100) != nullptr ? "at 100% arrived" : "allocated", "at the end",
          "free GPUs fragmented", "CPU time"};
}

Row RowOf(const Packing& packing, const PackingResult& result) {
  const auto refused = static_cast<double>(Refused(result));
  return {std::string(NameOf(result.policy)),
          {{Score(packing, result).mean, Figures(Score(packing, result))},
           IsProtocol(packing) ? std::pair(result.allocated.mean, Figures(result.allocated))
                               : std::pair(refused, FormatAmount(refused)),
           {result.fragmented.mean, FormatPercent(result.fragmented.mean / 100)},
           {result.cpu_s, FormatSeconds(result.cpu_s)}}};
}

text::Lines Remarks(const Packing& packing) {
  text::Lines remarks;
  for (const PackingResult& result : packing.results) {
    std::vector<std::string> causes;
    for (std::size_t i = 0; i < result.refused_pods.size(); ++i) {
      if (result.refused_pods[i] > 0) {
        causes.push_back(wording::Label(placement::kShortageNames[i]) + " " +
                         FormatAmount(static_cast<double>(result.refused_pods[i])));
      }
    }
    if (!causes.empty()) {
      remarks.push_back(fmt::format("Refused by {}: {}.", NameOf(result.policy), Join(causes, ", ")));
    }
    if (result.split_gangs > 0) {
      remarks.push_back(fmt::format("{} split {} across racks.", NameOf(result.policy),
                                    Counted(static_cast<std::size_t>(result.split_gangs), "gang")));
    }
  }
  if (packing.options.seeds > 1) {
    remarks.emplace_back("Figures are means over the seeds, ± one standard deviation.");
  }
  return remarks;
}

std::string Curves(const Packing& packing) {
  std::vector<charts::Series> allocated;
  std::vector<charts::Series> fragmented;
  double lowest = 100;
  for (const PackingResult& result : packing.results) {
    const charts::Series empty{std::string(NameOf(result.policy)),
                               charts::SeriesStyle((14 - static_cast<std::size_t>(result.policy)) % 8)};
    allocated.push_back(empty);
    fragmented.push_back(empty);
    for (const replay::PackingPoint& point : result.curve) {
      allocated.back().points.emplace_back(point.arrived, point.allocated.mean);
      fragmented.back().points.emplace_back(point.arrived, point.fragmented.mean);
    }
    lowest = std::min(lowest, result.allocated.mean);
  }
  const double end = static_cast<double>(packing.results[0].curve.size()) - 1;
  if (packing.ceiling) {
    allocated.push_back({"LP ceiling", "bound", {{0, *packing.ceiling}, {end, *packing.ceiling}}});
  }
  // Until the cluster is nearly full, every policy places every pod.
  const double from = std::max(0.0, 5 * std::floor(lowest / 5) - 5);
  const std::string across = "GPUs asked for so far, as a share of the cluster";
  return page::Figure("GPUs allocated", charts::Legend(allocated),
                      charts::LineChart(allocated, {across, "%", from, end}, {"GPUs allocated", "%", from, 100})) +
         page::Figure("Free GPUs that a typical pod cannot use", charts::Legend(fragmented),
                      charts::LineChart(fragmented, {across, "%", 0, end}, {"Fragmentation", "%", 0, 100}));
}

json::Out ResultJson(const Packing& packing, const PackingResult& result) {
  using json::Number;
  using json::Out;
  Out refused = Out::object();
  for (std::size_t i = 0; i < result.refused_pods.size(); ++i) {
    refused[std::string(placement::kShortageNames[i])] = result.refused_pods[i];
  }
  Out curve = Out::array();
  for (const replay::PackingPoint& point : result.curve) {
    curve.push_back({{"arrived_percent", point.arrived},
                     {"allocated_percent", Number(point.allocated.mean)},
                     {"allocated_percent_sd", Number(point.allocated.deviation)},
                     {"fragmentation_percent", Number(point.fragmented.mean)}});
  }
  const auto if_in_order = [&](const Out& value) { return IsProtocol(packing) ? Out(nullptr) : value; };
  const replay::PackingPoint* full = result.At(100);
  return {{"policy", NameOf(result.policy)},
          {"allocated_percent", Number(result.allocated.mean)},
          {"allocated_percent_sd", Number(result.allocated.deviation)},
          {"allocated_percent_at_100", full == nullptr ? Out(nullptr) : Number(full->allocated.mean)},
          {"fragmentation_percent", Number(result.fragmented.mean)},
          {"placed_pods", if_in_order(packing.pods - Refused(result))},
          {"refused_pods", if_in_order(Refused(result))},
          {"refused_pods_by_reason", if_in_order(refused)},
          {"gangs_across_racks", if_in_order(result.split_gangs)},
          {"cpu_s", Number(result.cpu_s)},
          {"curve", curve}};
}

}  // namespace

std::string TerminalReport(const Packing& packing, bool colour) {
  std::vector<text::Lines> rows{Headings(packing)};
  for (const PackingResult& result : packing.results) {
    const Row row = RowOf(packing, result);
    rows.push_back({row.policy});
    for (const auto& [value, cell] : row.cells) {
      rows.back().push_back(cell);
    }
  }
  text::Lines lines = text::Table(rows);
  lines[0] = text::Paint(colour, "2", lines[0]);
  lines.insert(lines.begin(), {text::Paint(colour, "1", Scope(packing)), Headline(packing), ""});
  for (const std::string& remark : Remarks(packing)) {
    text::Wrap(remark, "", 2, lines);
  }
  return Join(lines, "\n") + "\n";
}

std::string JsonReport(const Packing& packing) {
  using json::Out;
  Out out = {{"schema", 1},
             {"kind", "pack"},
             {"nodes", packing.problem.nodes.size()},
             {"gpus", packing.gpus},
             {"pods", packing.pods},
             {"asked_gpus", json::Number(packing.asked_gpus)},
             {"protocol", IsProtocol(packing) ? Out{{"inflate_percent", json::Percent(packing.options.inflate_to)},
                                                    {"seeds", packing.options.seeds},
                                                    {"first_seed", packing.options.first_seed}}
                                              : Out(nullptr)},
             {"ceiling_percent", json::Number(packing.ceiling)},
             {"policies", Out::array()}};
  for (const PackingResult& result : packing.results) {
    out["policies"].push_back(ResultJson(packing, result));
  }
  json::AddNotes(packing.problem.notes, out);
  return json::Dump(out);
}

std::string HtmlReport(const Packing& packing) {
  std::string rows;
  for (const PackingResult& result : packing.results) {
    const Row row = RowOf(packing, result);
    rows += "<tr>" + page::TextCell(row.policy);
    for (const auto& [value, cell] : row.cells) {
      rows += page::Cell(value, cell);
    }
    rows += "</tr>";
  }
  text::Lines headings = Headings(packing);
  headings[0] = "<" + headings[0];
  text::Lines remarks = Remarks(packing);
  remarks.emplace_back(
      "The ceiling is the best packing of the whole mix's GPU shares. It ignores CPUs, memory and models, and a policy "
      "passes it only by refusing pods that pack badly.");
  std::ranges::copy(wording::Caveats(packing.problem.notes), std::back_inserter(remarks));
  return page::Document({"Packing", Scope(packing), Headline(packing)},
                        page::Table({headings.begin(), headings.end()}, rows) +
                            page::Section("As the cluster fills", Curves(packing)) +
                            page::Section("What these figures rest on", page::List(remarks)));
}

std::string PlacementsCsv(const Packing& packing) {
  const std::vector<PodGroup>& groups = packing.problem.pods;
  const bool has_mig = std::ranges::any_of(groups, [](const PodGroup& group) {
    return std::ranges::any_of(group.gang.members, [](const auto& n) { return n.mig != placement::MigShape::kNone; });
  });
  std::string csv = has_mig ? "pod,node,gpus,mig_start\n" : "pod,node,gpus\n";
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const std::vector<placement::Seat>& seats = packing.results[0].seats[i];
    for (std::size_t member = 0; member < seats.size(); ++member) {
      const placement::Seat& seat = seats[member];
      std::vector<std::string> cards;
      std::ranges::transform(seat.cards, std::back_inserter(cards), [](int card) { return std::to_string(card); });
      csv += fmt::format("{},{},{}{}{}\n", ForCsv(groups[i].names[member]),
                         ForCsv(packing.problem.node_names[seat.node]), Join(cards, "|"), has_mig ? "," : "",
                         seat.slots == 0 ? "" : std::to_string(std::countr_zero(seat.slots)));
    }
  }
  return csv;
}

}  // namespace unidle
