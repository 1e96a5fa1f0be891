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

// What follows the last colon is to be pasted, so it is not wrapped.
void AddFix(const std::string& fix, std::size_t indent, text::Lines& lines) {
  const std::size_t colon = fix.rfind(": ");
  text::Wrap(fix.substr(0, colon == std::string::npos ? colon : colon + 1), std::string(indent - 2, ' ') + "> ", indent,
             lines);
  if (colon != std::string::npos) {
    lines.push_back(std::string(indent, ' ') + fix.substr(colon + 2));
  }
}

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
      AddFix(ForTerminal(RepairUtf8(exam.fix)), start.size(), lines);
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
