#include <filesystem>

#include "base/input.h"
#include "base/input_limits.h"
#include "base/json.h"
#include "base/text.h"
#include "formats/job/readers.h"

namespace unidle {
namespace {

std::optional<double> Figure(Json value) {
  const auto number = value.Number();
  if (number > -1e-15 && number < 1e-15) {
    return 0;  // Or a ratio to it would overflow.
  }
  return number > -1e15 && number < 1e15 ? number : std::nullopt;
}

Diagnosis FindingOf(Json item) {
  Diagnosis finding{item["id"].Text(), item["title"].Text()};
  const auto low = Figure(item["saving_percent"]["low"]);
  const auto high = Figure(item["saving_percent"]["high"]);
  if (low && high) {
    finding.saving = {*low / 100, *high / 100};
  }
  for (const Json fact : item["evidence"].Items()) {
    finding.evidence.push_back({fact["key"].Text(), Figure(fact["value"]).value_or(0), fact["text"].Text()});
  }
  std::ranges::transform(item["changes"].Items(), std::back_inserter(finding.changes), &Json::Text);
  for (const Json place : item["places"].Items()) {
    const double change = place["change"].Number().value_or(-1);
    const double line = place["line"].Number().value_or(0);
    if (change >= 0 && change < static_cast<double>(finding.changes.size()) && line >= 1 && line <= INT32_MAX) {
      finding.changes[static_cast<std::size_t>(change)].place = {place["file"].Text(), static_cast<int>(line),
                                                                 place["advice"].Text()};
    }
  }
  return finding;
}

}  // namespace

Result<std::optional<JobSummary>> ReadSavedReport(const std::string& path) {
  constexpr std::size_t kHeadBytes = 4096;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    return std::nullopt;
  }
  // A tool such as jq may have put the keys in another order.
  Result<Input> input = Input::Open(path);
  if (!input ||
      ContainsAny(input->Peek(kHeadBytes),
                  {"\"traceEvents\"", "\"schemaVersion\"", "\"ph\"", "\"deviceProperties\""}) ||
      !ContainsAny(input->Peek(kHeadBytes), {"\"schema\"", "\"findings\"", "\"elapsed_s\"", "\"efficiency\""})) {
    return std::nullopt;
  }
  const std::string_view text = UNIDLE_TRY(input->Whole(limits::kDocumentBytes));
  JsonParser parser;
  const Result<Json> report = parser.Parse(text);
  if (!report) {
    return InputError(input->At(1, report.error().message));
  }
  if (!IsOneOf((*report)["kind"].String(), {"run", "profile", "summary"})) {
    return std::nullopt;
  }
  if ((*report)["schema"].Number() != 1) {
    return InputError(input->At(1, "this report's schema is not 1, so a later unidle wrote it"));
  }
  JobSummary summary{path, (*report)["headline"].Text()};
  for (const auto& [name, value] : (*report)["metrics"].Members()) {
    summary.metrics.Set(name, Figure(value));
  }
  std::ranges::transform((*report)["findings"].Items(), std::back_inserter(summary.findings), FindingOf);
  return summary;
}

}  // namespace unidle
