#pragma once

#include <functional>
#include <span>
#include <string>

#include "cli/plan_market.h"
#include "cli/plan_workload.h"
#include "report/plan_report.h"

namespace unidle::cli {

// The view points into `table`. `warn` hears of the offers before the slow work begins, and before any error.
Result<PlanView> MakePlan(WorkloadFlags& workload, const MarketFlags& market, std::span<const GpuModel> table,
                          const std::string& calibrate, const std::function<void(const Notes&)>& warn);

}  // namespace unidle::cli
