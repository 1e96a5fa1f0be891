#include "report/checkup_report.h"

#include <fmt/core.h>

#include <array>

#include "base/escape.h"
#include "base/text.h"
#include "report/json_values.h"
#include "report/text.h"

namespace unidle {
namespace {

const char* NameOf(Health health) { return std::array{"ok", "missing", "broken"}.at(static_cast<std::size_t>(health)); }

}  // namespace

std::string TerminalReport(const Checkup& checkup) {
  std::size_t width = 0;
  for (const Exam& exam : checkup) {
    width = std::max(width, exam.id.size());
  }
  text::Lines lines;
  for (const Exam& exam : checkup) {
    const std::string start = fmt::format("{:8}{:{}}", NameOf(exam.health), exam.id, width + 2);
    text::Wrap(ForTerminal(RepairUtf8(exam.found)), start, start.size(), lines);
    if (!exam.fix.empty()) {
      text::Wrap(ForTerminal(RepairUtf8(exam.fix)), std::string(start.size() - 2, ' ') + "> ", start.size(), lines);
    }
  }
  return Join(lines, "\n") + "\n";
}

std::string JsonReport(const Checkup& checkup) {
  json::Out checks = json::Out::array();
  for (const Exam& exam : checkup) {
    checks.push_back({{"id", exam.id},
                      {"status", NameOf(exam.health)},
                      {"found", RepairUtf8(exam.found)},
                      {"fix", json::TextIf(RepairUtf8(exam.fix))}});
  }
  return json::Dump({{"schema", 1}, {"kind", "checkup"}, {"ok", IsSound(checkup)}, {"checks", checks}});
}

}  // namespace unidle
