#include <fmt/core.h>

#include <algorithm>

#include "base/escape.h"
#include "base/text.h"
#include "report/comparison.h"
#include "report/simulation_report.h"
#include "report/text.h"

namespace unidle {
namespace {

constexpr std::size_t kWidestName = 24;

// The scenarios from `first` up to `end`, beside the labels.
text::Lines TableOf(const Simulation& simulation, const std::vector<comparison::Block>& blocks, std::size_t first,
                    std::size_t end) {
  std::vector<text::Lines> rows{{""}};
  for (std::size_t i = first; i < end; ++i) {
    rows[0].push_back(Shorten(simulation.verdicts[i].scenario.name, kWidestName));
  }
  for (const comparison::Block& block : blocks) {
    if (!block.title.empty()) {
      rows.push_back({block.title});
    }
    for (const comparison::Row& row : block.rows) {
      rows.push_back({(block.title.empty() ? "" : "  ") + row.label});
      for (std::size_t i = first; i < end; ++i) {
        rows.back().push_back(row.cells[i].second);
      }
    }
  }
  return text::Table(rows);
}

std::string SecondsText(Time time) {
  const std::int64_t ms = time.time_since_epoch().count();
  return ms % 1000 == 0 ? std::to_string(ms / 1000) : fmt::format("{:.3f}", EpochSeconds(time));
}

}  // namespace

std::string TerminalReport(const Simulation& simulation, bool colour) {
  text::Lines lines{
      text::Paint(colour, "1", (simulation.synthetic ? "Synthetic: " : "") + comparison::Scope(simulation))};
  if (const auto& fidelity = simulation.verdicts[0].fidelity) {
    text::Wrap(comparison::FidelityText(*fidelity), "", 0, lines);
    lines.emplace_back();
  }
  text::Wrap(comparison::Headline(simulation) + ".", "", 0, lines);
  const std::vector<comparison::Block> blocks = comparison::Blocks(simulation);
  const std::size_t count = simulation.verdicts.size();
  for (std::size_t first = 0, end = 1; first < count; first = end++) {
    while (end < count && CountCharacters(TableOf(simulation, blocks, first, end + 1)[0]) <= text::kColumns) {
      ++end;
    }
    text::Lines table = TableOf(simulation, blocks, first, end);
    table[0] = text::Paint(colour, "1", table[0]);
    lines.emplace_back();
    lines.insert(lines.end(), table.begin(), table.end());
  }
  lines.emplace_back();
  for (const std::string& remark : comparison::Remarks(simulation)) {
    text::Wrap(remark, "", 2, lines);
  }
  return Join(lines, "\n") + "\n";
}

std::string RunsCsv(const History& replayed) {
  std::vector<const Run*> runs;
  for (const Run& run : replayed.runs) {
    if (run.start) {
      runs.push_back(&run);
    }
  }
  std::ranges::stable_sort(runs, {}, [](const Run* run) { return *run->start; });
  std::string csv = "id,node,gpus,start,end\n";
  for (const Run* run : runs) {
    for (const Placement& part : replayed.PlacementsOf(*run)) {
      csv += fmt::format("{},{},{:.6g},{},{}\n", ForCsv(DisplayId(*run)),
                         ForCsv(replayed.Text(replayed.nodes[part.node].name)), ToGpus(part.gpus),
                         SecondsText(*run->start), SecondsText(*run->end));
    }
  }
  return csv;
}

}  // namespace unidle
