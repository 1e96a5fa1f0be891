#include "profile/gate.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/escape.h"
#include "base/text.h"
#include "profile/causes.h"

namespace unidle::profile {
namespace {

// With enough digits to tell it from a threshold, and no exponent.
std::string Figure(double value) {
  return std::abs(value) >= 1e-4 && std::abs(value) < 1e4 ? fmt::format("{:.5g}", value) : fmt::format("{:.0f}", value);
}

const std::vector<std::string>& FindingIds() {
  static const std::vector<std::string> ids = {"any",         "data_loader",  "host_device_copy", "communication",
                                               "straggler",   "checkpoint",   "launch_bound",     "synchronization",
                                               "allocator",   "cpu_fallback", "host_code",        "precision",
                                               "small_batch", "unused_gpus",  "memory",           "throttling"};
  return ids;
}

std::vector<std::string> MetricNames() {
  std::vector<std::string> names = {"gpus",           "ranks",        "step_ms",           "samples_per_s",
                                    "busy_percent",   "idle_percent", "sm_active_percent", "tensor_active_percent",
                                    "mfu_percent",    "mbu_percent",  "peak_memory_gib",   "communication_percent",
                                    "overlap_percent"};
  for (const CauseName& cause : kCauses) {
    names.push_back(std::string(cause.key) + "_percent");
  }
  return names;
}

Result<Condition> Parse(std::string_view text, bool has_baseline) {
  const auto refuse = [&](const std::string& why) { return InputError("--fail-if " + Quoted(text) + ": " + why); };
  const std::size_t at = text.find_first_of("<>");
  Condition condition{std::string(text), std::string(Trim(text.substr(0, at)))};
  if (at == std::string_view::npos) {
    if (std::ranges::count(MetricNames(), condition.subject) > 0) {
      return refuse("add a bound, and quote it for the shell: '" + condition.subject + ">10'");
    }
    return std::ranges::count(FindingIds(), condition.subject) > 0
               ? Result<Condition>(condition)
               : refuse("write a bound such as 'step_ms>150', or one of " + Join(FindingIds(), ", "));
  }
  if (std::ranges::count(MetricNames(), condition.subject) == 0) {
    return refuse("choose a metric from " + Join(MetricNames(), ", "));
  }
  condition.relation = text[at];
  std::string_view bound = Trim(text.substr(at + 1));
  const bool is_percent = bound.ends_with('%');
  const bool is_signed = bound.starts_with('+') || bound.starts_with('-');
  bound.remove_suffix(is_percent ? 1 : 0);
  const auto number = ParseNumber(Trim(bound.substr(bound.starts_with('+') ? 1 : 0)));
  if (!number || (is_signed && !is_percent) || (is_percent && !is_signed && !condition.subject.ends_with("_percent"))) {
    return refuse("write a number, or a change such as +5% or -5%");
  }
  if (is_signed && !has_baseline) {
    return refuse("a change needs --compare BEFORE AFTER");
  }
  condition.bound = *number;
  condition.relative = is_signed;
  return condition;
}

Verdict JudgeMetric(const Condition& condition, const JobSummary& run, const JobSummary* baseline) {
  const auto value = run.metrics[condition.subject];
  std::optional<double> before;
  if (condition.relative) {
    before = baseline->metrics[condition.subject];
  }
  if (!value || (condition.relative && !before)) {
    return {condition.text, true, condition.subject + " is unknown in " + (value ? baseline->source : run.source)};
  }
  const double bound = condition.relative ? *before * (1 + condition.bound / 100) : condition.bound;
  return {condition.text, condition.relation == '>' ? *value > bound : *value < bound,
          fmt::format("{} is {}{}", condition.subject, Figure(*value),
                      before ? ", and was " + Figure(before.value_or(0)) : "")};
}

}  // namespace

Result<std::vector<Condition>> ParseConditions(const std::vector<std::string>& entries, bool has_baseline) {
  std::vector<Condition> conditions;
  for (const std::string& entry : entries) {
    for (const std::string_view part : Split(entry, ',')) {
      conditions.push_back(UNIDLE_TRY(Parse(Trim(part), has_baseline)));
    }
  }
  return conditions;
}

std::vector<Verdict> Judge(const std::vector<Condition>& conditions, const JobSummary& run,
                           const JobSummary* baseline) {
  std::vector<Verdict> verdicts;
  for (const Condition& condition : conditions) {
    if (condition.relation != 0) {
      verdicts.push_back(JudgeMetric(condition, run, baseline));
      continue;
    }
    std::vector<std::string> found;
    for (const Diagnosis& finding : run.findings) {
      if (condition.subject == "any" || condition.subject == finding.id) {
        found.push_back(finding.id);
      }
    }
    verdicts.push_back({condition.text, !found.empty(), found.empty() ? "not found" : "found " + Join(found, ", ")});
  }
  return verdicts;
}

}  // namespace unidle::profile
