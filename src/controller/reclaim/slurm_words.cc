#include "controller/reclaim/slurm_words.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "model/reclaim_mark.h"

namespace unidle::reclaim {
namespace {

// What follows the key and its '=', up to the next separator.
std::optional<std::string> ValueAfter(std::string_view comment, std::string_view key) {
  const std::string own = WithoutWarning(comment);
  const std::size_t at = Lower(own).rfind(key);
  if (at == std::string::npos) {
    return std::nullopt;
  }
  const std::string rest = own.substr(at + key.size());
  return rest.starts_with('=') ? rest.substr(1, rest.find_first_of(" \t\r\n,;\"'") - 1) : "";
}

// [{R|B}:]SIGNAL[@SECONDS]. A signal that cannot be caught saves nothing.
std::optional<Signal> ParseSignal(std::string_view text) {
  std::string spec = Lower(Cut(text, '@').first);
  std::erase_if(spec, [](char c) { return c == '"' || c == '\''; });
  const bool has_flags = spec.contains(':');
  Signal signal{spec.substr(has_flags ? spec.find(':') + 1 : 0), has_flags && Cut(spec, ':').first.contains('b')};
  if (signal.name.starts_with("sig")) {
    signal.name.erase(0, 3);
  }
  const std::int64_t number = ParseInteger(signal.name).value_or(0);
  if (!IsOneOf(signal.name, {"hup", "int", "quit", "abrt", "alrm", "term", "usr1", "usr2", "urg", "cont", "xcpu"}) &&
      (!AllDigits(signal.name) || number < 1 || number > 64 || number == 9 || number == 19)) {
    return std::nullopt;
  }
  signal.name = Upper(signal.name);
  return signal;
}

}  // namespace

std::string WithWarning(std::string_view comment, std::string_view message) {
  const std::string own = WithoutWarning(comment);
  return fmt::format("{}{}{}{}]", own, own.empty() ? "" : " ", kWarningOpening, message);
}

std::string WithoutWarning(std::string_view comment) {
  const std::size_t from = comment.rfind(kWarningOpening);
  const std::size_t to = comment.find(']', from);
  if (to == std::string_view::npos) {
    return std::string(comment);
  }
  const std::string_view before = comment.substr(0, from);
  return std::string(before.substr(0, from - (before.ends_with(' ') ? 1 : 0))).append(comment.substr(to + 1));
}

std::optional<Duration> SnoozeInComment(std::string_view comment) {
  const std::optional<std::string> value = ValueAfter(comment, "unidle:snooze");
  return value ? std::optional(SnoozeOf(*value)) : std::nullopt;
}

std::optional<Signal> SignalInComment(std::string_view comment) {
  return ParseSignal(ValueAfter(comment, "unidle:checkpoint").value_or(""));
}

std::optional<Signal> SignalInOptions(std::string_view line) {
  const std::vector<std::string_view> words = SplitWords(line);
  std::optional<Signal> signal;
  for (std::size_t i = 0; i < words.size() && !words[i].starts_with("--wrap") && !words[i].starts_with('#'); ++i) {
    if (const auto [key, value] = Cut(words[i], '='); key == "--signal") {
      signal = ParseSignal(value.empty() && i + 1 < words.size() ? words[i + 1] : value);
    }
  }
  return signal;
}

std::optional<Signal> SignalInScript(std::string_view script) {
  constexpr std::string_view kDirective = "#SBATCH";
  std::optional<Signal> signal;
  for (const std::string_view line : Split(script, '\n')) {
    // sbatch reads no directive after the first command.
    if (!Trim(line).empty() && !Trim(line).starts_with('#')) {
      break;
    }
    if (const auto found = SignalInOptions(line.starts_with(kDirective) ? line.substr(kDirective.size()) : "")) {
      signal = found;
    }
  }
  return signal;
}

}  // namespace unidle::reclaim
