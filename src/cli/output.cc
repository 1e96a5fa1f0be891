#include "cli/output.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <iostream>

#include "base/escape.h"
#include "base/file.h"
#include "base/text.h"
#include "report/csv_report.h"
#include "report/html_report.h"
#include "report/json_report.h"
#include "report/terminal.h"

namespace unidle::cli {
namespace {

std::optional<Dimension> DimensionNamed(std::string_view name) {
  const auto* found = std::ranges::find(kDimensionNames, name == "namespace" ? "account" : name);
  return found == kDimensionNames.end() ? std::nullopt
                                        : std::optional(static_cast<Dimension>(found - kDimensionNames.begin()));
}

}  // namespace

// `--html sacct.txt nodes.txt`, with the page's name forgotten, must not destroy an export.
Status CheckPageTarget(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    return InputError("--html " + Quoted(path) + " is a folder; name a file");
  }
  if (!std::filesystem::is_regular_file(path, ignored) || Lower(path).ends_with(".html") ||
      Lower(path).ends_with(".htm")) {
    return {};
  }
  auto input = Input::Open(path);
  if (input && (input->Peek(1).empty() || input->Peek(1) == "<") && !input->Peek(256).contains("<?xml")) {
    return {};
  }
  return InputError("--html " + Quoted(path) + " would overwrite a file that is not a web page");
}

Status CheckTableTarget(std::string_view flag, const std::string& path, std::string_view header) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    return InputError(std::string(flag) + " " + Quoted(path) + " is a folder; name a file");
  }
  if (!std::filesystem::is_regular_file(path, ignored)) {
    return {};
  }
  if (auto input = Input::Open(path); input && (input->Peek(1).empty() || input->Peek(header.size()) == header)) {
    return {};
  }
  return InputError(std::string(flag) + " " + Quoted(path) + " would overwrite a file of another kind");
}

bool WantsColour(int descriptor) {
  return isatty(descriptor) == 1 && Environment("NO_COLOR").empty() && Environment("TERM") != "dumb";
}

Status CheckOutputFlags(const OutputFlags& flags) {
  if (flags.json && flags.csv) {
    return InputError("--json and --csv both print to standard output; choose one");
  }
  if (!flags.by.empty() && !DimensionNamed(flags.by)) {
    return InputError("--by " + Quoted(flags.by) + ": choose one of " +
                      Join({kDimensionNames.begin(), kDimensionNames.end()}, ", "));
  }
  return CheckPageTarget(flags.html);
}

Status Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0 ||
      std::ferror(stdout) != 0) {
    return ExternalError("cannot write to standard output: " + SystemError());
  }
  return {};
}

Status Emit(const Audit& audit, const OutputFlags& flags,
            const std::map<std::string, double, std::less<>>& planted_gpu_hours) {
  std::cerr << TerminalWarnings(audit.notes);
  if (!flags.html.empty()) {
    UNIDLE_TRY(WriteWholeFile(flags.html, HtmlReport(audit)));
  }
  if (flags.json) {
    return Print(JsonReport(audit, planted_gpu_hours));
  }
  if (flags.csv) {
    return Print(CsvReport(audit, DimensionNamed(flags.by)));
  }
  return Print(TerminalReport(audit, {WantsColour(), flags.details, DimensionNamed(flags.by)}));
}

}  // namespace unidle::cli
