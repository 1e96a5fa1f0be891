#include "report/stage_report.h"

#include <fmt/core.h>

#include "base/amounts.h"
#include "base/escape.h"
#include "report/json_values.h"

namespace unidle {
namespace {

std::string Amount(std::int64_t count, std::string_view noun, std::int64_t bytes) {
  return fmt::format("{} ({})", Counted(static_cast<std::size_t>(count), noun),
                     FormatBytes(static_cast<double>(bytes)));
}

}  // namespace

std::string StageJson(const StageSummary& summary) {
  json::Out out = {{"schema", 1},
                   {"kind", "stage"},
                   {"path", summary.path},
                   {"files", summary.files},
                   {"bytes", summary.bytes},
                   {"copied_files", summary.copied_files},
                   {"copied_bytes", summary.copied_bytes},
                   {"evicted_sets", summary.evicted_sets},
                   {"evicted_bytes", summary.evicted_bytes},
                   {"elapsed_s", json::Number(summary.elapsed_s)}};
  json::AddNotes(summary.notes, out);
  return json::Dump(out);
}

std::string StageText(const StageSummary& summary) {
  return fmt::format(
      "unidle: staged {} in {}; copied {}{}\n{}", Amount(summary.files, "file", summary.bytes),
      FormatSeconds(summary.elapsed_s),
      summary.copied_files + summary.copied_bytes == 0 ? "nothing"
                                                       : Amount(summary.copied_files, "file", summary.copied_bytes),
      summary.evicted_sets == 0 ? "" : "; evicted " + Amount(summary.evicted_sets, "set", summary.evicted_bytes),
      StageWarnings(summary));
}

std::string StageWarnings(const StageSummary& summary) {
  std::string text;
  for (const Warning& warning : summary.notes.warnings()) {
    text += "unidle: " + warning.message + (warning.examples.empty() ? "" : ": " + ForTerminal(warning.examples[0])) +
            (warning.count > 1 ? fmt::format(" and {} more\n", warning.count - 1) : "\n");
  }
  return text;
}

}  // namespace unidle
