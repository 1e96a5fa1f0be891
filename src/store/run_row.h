#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/sqlite.h"
#include "model/run.h"

namespace unidle::store {

// A row of the table of runs.
struct RunRow {
  Run run;
  std::int64_t key = 0;  // 0 until it is stored.
  bool listed = false;   // In the latest list of jobs or pods.
  Time seen;             // As it was read.
};

std::string_view NameOf(Origin origin);
// From the first sign of the run to its end, which for an open one is kDistantFuture.
Span LifeOf(const Run& run);

// A query whose rows ReadRow takes, up to its WHERE.
constexpr std::string_view kSelectRuns = "SELECT *, rowid FROM runs ";
Result<RunRow> ReadRow(const SqlRow& row, Names& names, JsonParser& parser);
// `seen` is when an open run was last heard of.
Status WriteRow(const RunRow& row, Time seen, const Names& names, Database& database);

}  // namespace unidle::store
