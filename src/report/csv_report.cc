#include "report/csv_report.h"

#include <fmt/core.h>

#include "base/escape.h"
#include "report/wording.h"

namespace unidle {

std::string CsvReport(const Audit& audit, std::optional<Dimension> only) {
  const Ledger& ledger = audit.main().ledger;
  std::string text = "dimension,name,unit,capacity,allocated,overcommitted";
  for (const std::string_view bucket : kBucketNames) {
    text += fmt::format(",{}", bucket);
  }
  text += ",allocated_cost,currency,prices_assumed,runs\n";

  const auto add = [&](std::string_view dimension, std::string_view name, const Tally& tally, bool has_capacity,
                       std::int64_t runs) {
    const auto cell = [&](bool known, double amount) { text += known ? fmt::format(",{:.6f}", amount) : ","; };
    text += fmt::format("{},{},{}", dimension, ForCsv(name), audit.period ? "gpu_hours" : "gpus");
    cell(has_capacity, tally.hours.buckets.Sum());
    cell(ledger.has_allocation, tally.hours.allocated());
    cell(wording::KnowsOvercommitted(ledger), tally.hours.overcommitted);
    for (const Bucket bucket : Buckets::Keys()) {
      cell(has_capacity || (IsAllocated(bucket) && ledger.has_allocation), tally.hours.buckets[bucket]);
    }
    cell(ledger.has_allocation, tally.cost.allocated());
    text += fmt::format(",{},{},{}\n", audit.currency, ledger.prices_assumed(), runs);
  };
  if (!only) {
    add("total", audit.synthetic ? "synthetic" : "all", ledger.total, ledger.has_capacity, ledger.runs);
  }
  for (std::size_t dimension = 0; dimension < ledger.by.size(); ++dimension) {
    if (only && *only != static_cast<Dimension>(dimension)) {
      continue;
    }
    for (const Group& group : ledger.by[dimension]) {
      add(kDimensionNames[dimension], wording::GroupName(group), group, group.has_capacity, group.runs);
    }
  }
  return text;
}

}  // namespace unidle
