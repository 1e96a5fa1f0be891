#include "report/plan_parts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/amounts.h"

namespace unidle::plan {

using predict::Range;

std::string Short(double count) {
  for (const auto& [unit, letter] :
       {std::pair(1e12, "T"), std::pair(1e9, "B"), std::pair(1e6, "M"), std::pair(1e3, "k")}) {
    if (count >= 0.9995 * unit) {
      return (count < 999.5 * unit ? fmt::format("{:.3g}", count / unit) : FormatAmount(count / unit)) + letter;
    }
  }
  return count < 1 ? FormatAmount(count) : fmt::format("{:.3g}", count);
}

std::string Time(double seconds) {
  return seconds >= 72 * 3600 ? FormatAmount(seconds / 86400) + " days" : FormatSeconds(seconds);
}

std::string Money(const PlanView& view, double amount) {
  constexpr double kLeast = 1e-4;
  if (amount >= 0.1 || amount == 0) {
    return FormatMoney(amount, view.currency);
  }
  const std::string number = amount < kLeast ? FormatAmount(kLeast) : fmt::format("{:#.2g}", amount);
  return (amount < kLeast ? "<" : "") + (view.currency == "USD" ? "$" + number : number + " " + view.currency);
}

Basis BasisOf(const PlanView& view) {
  const predict::Request& request = view.request;
  const bool serves = std::holds_alternative<predict::Serving>(request.workload);
  if (request.work) {
    return {"the job", 1};
  }
  if (const auto tokens = TokensPerWork(request)) {
    return {serves ? "1M output tokens" : "1B tokens", (serves ? 1e6 : 1e9) / *tokens};
  }
  if (const auto samples = SamplesPerWork(request)) {
    return {serves ? "1M requests" : "1M samples", 1e6 / *samples};
  }
  return {"1,000 steps", 1e3 * std::get<predict::DryRun>(request.workload).recording.ranks};
}

std::optional<double> Mfu(const Option& option) {
  const predict::Estimate& estimate = option.estimate;
  if (!estimate.model_flops || !estimate.precision) {
    return std::nullopt;
  }
  return *estimate.model_flops / estimate.step.Total() / option.gpus / option.offer.gpu->PeakFlops(*estimate.precision);
}

std::optional<double> PerSecond(const Option& option, std::optional<double> per_work) {
  return per_work ? std::optional(*per_work / option.estimate.SecondsPerWork()) : std::nullopt;
}

Range DeviceBytes(const Option& option) {
  const predict::Footprint& memory = option.estimate.memory;
  const predict::Spread error = option.estimate.memory_error;
  // The allocator reserves no more than the card has.
  const double high = std::min(memory.peaks.reserved * error.high + memory.context,
                               option.estimate.has_margin ? memory.capacity : INFINITY);
  return {memory.peaks.reserved * error.low + memory.context, memory.Device(), high};
}

}  // namespace unidle::plan
