#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/diagnosis.h"
#include "model/price.h"
#include "profile/efficiency.h"
#include "report/text.h"

// What the reports of a profile, a run and a comparison share.
namespace unidle::job {

struct Cost {
  double gpus = 0;
  Price price;
  std::string currency;

  [[nodiscard]] double PerDay(std::optional<double> of_gpus = {}) const {
    return 24 * of_gpus.value_or(gpus) * price.per_gpu_hour;
  }
};

// Nothing for a job with no GPUs.
std::optional<Cost> CostOf(const PriceList& prices, const std::string& gpu_model, double gpus);

std::string EfficiencyText(const profile::Efficiency& efficiency);  // Empty where nothing is known.
// The numbered findings, or a line that says that there are none, and what the figures are.
void AddFindings(const std::vector<Diagnosis>& findings, const std::optional<Cost>& cost, bool colour,
                 text::Lines& lines);
std::string FindingsHtml(const std::vector<Diagnosis>& findings, const std::optional<Cost>& cost);
std::string MetricText(std::string_view name, std::optional<double> value);
std::string PercentTile(std::string_view label, std::optional<double> ratio,
                        std::string_view note);  // Empty if unknown.

}  // namespace unidle::job
