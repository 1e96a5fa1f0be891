// Runs a command that only reads files, within this process, and checks what it prints.

#include "cli/command.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <sstream>

#include "base/escape.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "case.h"

namespace unidle::fuzz {
namespace {

bool IsOwnFile(const Case& input, const std::string& path) {
  return std::ranges::any_of(
      input.files, [&](const Case::File& file) { return file.name == path || file.name.starts_with(path + "/"); });
}

// Nothing may reach a server, start a program or name a file that is not the case's own.
bool IsHarmless(const Case& input, const cli::Option& option, const std::string& value) {
  if (IsOneOf(option.name, {"--slurm", "--kubernetes", "--apply"}) || option.value_name.contains("URL")) {
    return false;
  }
  const bool is_path =
      !option.is_flag() || ContainsAny(option.value_name, {"FILE", "FOLDER", "PATH", "PODS", "REPORT"});
  return is_path ? !value.empty() && IsOwnFile(input, value) : option.name != "--vary" || !value.contains('/');
}

bool SetOptions(const Case& input, const cli::Subcommand& command) {
  const std::vector<std::string>& words = input.arguments;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--" && command.name == "submit") {
      command.rest->assign(word + 1, words.end());
      return true;
    }
    const bool is_flag = word->starts_with('-');
    const auto option = std::ranges::find_if(
        command.options, [&](const cli::Option& each) { return is_flag ? each.IsNamed(*word) : !each.is_flag(); });
    if (option == command.options.end()) {
      return false;
    }
    bool* const* flag = std::get_if<bool*>(&option->target);
    word += is_flag && flag == nullptr ? 1 : 0;
    if (word == words.end() || !IsHarmless(input, *option, *word)) {
      return false;
    }
    if (flag != nullptr) {
      **flag = true;
    } else if (std::string* const* text = std::get_if<std::string*>(&option->target)) {
      **text = *word;
    } else {
      std::get<std::vector<std::string>*>(option->target)->push_back(*word);
    }
  }
  return true;
}

// Takes standard output and std::cerr. Sanitizers write to the descriptor behind the latter, which stays.
class Capture {
 public:
  Capture() {
    std::fflush(stdout);
    dup2(output_.descriptor(), STDOUT_FILENO);
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() {
    dup2(real_output_.descriptor(), STDOUT_FILENO);
    std::cerr.rdbuf(real_errors_);
  }

  [[nodiscard]] std::string errors() const { return errors_.str(); }
  [[nodiscard]] std::string output() const {
    std::string text(output_.Size(), '\0');
    Require(output_.ReadAt(0, text).has_value(), "the output can be read back");
    return text;
  }

 private:
  File real_output_{dup(STDOUT_FILENO)};
  File output_{memfd_create("output", MFD_CLOEXEC)};
  std::stringbuf errors_;
  std::streambuf* real_errors_ = std::cerr.rdbuf(&errors_);
};

bool HasWord(std::string_view text, std::string_view word) {
  for (std::size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || !IsLetter(text[at - 1])) && (end == text.size() || !IsLetter(text[end]))) {
      return true;
    }
  }
  return false;
}

void CheckText(const Case& input, const std::string& text) {
  Require(RepairUtf8(text) == text, "the text is UTF-8");
  Require(!text.contains('\x1b') && !text.contains('\0'), "no control character reaches a terminal or a page");
  const std::string given = Squash(input.whole);
  for (const char* word : {"nan", "inf"}) {
    Require(!HasWord(text, word) || given.contains(word), "no figure is NaN or infinite");
  }
}

void CheckLedger(Json ledger) {
  double sum = 0;
  for (const auto& [name, bucket] : ledger["buckets"].Members()) {
    Require(bucket.Number().value_or(0) >= 0, "no bucket is negative");
    sum += bucket.Number().value_or(0);
  }
  const double capacity = ledger["capacity"].Number().value_or(sum);
  Require(std::abs(sum - capacity) <= 1e-3 + capacity * 1e-6, "the buckets add up to the capacity");
}

void CheckOutput(const Case& input, const std::string& output) {
  const auto has = [&](const char* flag) { return std::ranges::count(input.arguments, flag) > 0; };
  JsonParser parser;
  if (output.starts_with('{')) {
    const Result<Json> report = parser.Parse(output);
    Require(report.has_value(), "the JSON can be read");
    CheckLedger((*report)["gpu_hours"]);
    CheckLedger((*report)["snapshot"]);
  } else if (!has("--csv")) {
    CheckText(input, output);
  }
  if (const auto flag = std::ranges::find(input.arguments, "--html"); input.arguments.end() - flag > 1) {
    const std::string page = ReadWholeFile(flag[1], SIZE_MAX).value_or("");
    if (page.starts_with("<!doctype html>") && !input.whole.contains("<!doctype")) {
      CheckText(input, page);
      Require(!page.contains("<fuzz"), "markup in the input stays text");
    }
  }
}

}  // namespace

Outcome RunCommand(const Case& input) {
  static const std::map<std::string_view, cli::Subcommand (*)()> kCommands = {
      {"audit", cli::AuditCommand},     {"pack", cli::PackCommand},         {"plan", cli::PlanCommand},
      {"profile", cli::ProfileCommand}, {"simulate", cli::SimulateCommand}, {"submit", cli::SubmitCommand}};
  if (!kCommands.contains(input.name)) {
    return Outcome::kNoCase;
  }
  const cli::Subcommand command = kCommands.at(input.name)();
  if (!SetOptions(input, command)) {
    return Outcome::kNoCase;
  }
  const Capture capture;
  const Status status = command.run();
  CheckText(input, capture.errors());
  if (!status && status.error().kind != ErrorKind::kGate) {
    Require(!status.error().message.empty() && capture.output().empty(), "a refusal has a cause, and no output");
    return Outcome::kRefused;
  }
  CheckOutput(input, capture.output());
  return Outcome::kRead;
}

}  // namespace unidle::fuzz
