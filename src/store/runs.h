#pragma once

#include "store/schema.h"
#include "store/store.h"

namespace unidle::store {

// From the first to the last time in the records, of listings or of the others.
Span ExtentOf(const std::vector<Run>& runs, bool from_listing);

// `seen` is when the records were made. Updates `facts.listed_at`.
Status AddRuns(Records& records, const Reading& reading, Time seen, Facts& facts, Database& database);
// Turns the devices and shards that runs held on the node into GPUs, before it is sliced in another way.
Status SizeRunsOn(const Node& node, Names& names, Database& database);
Status ForgetRuns(Time before, const Facts& facts, Database& database);
// Those that touch `span`, and any others without which they would be misread. A pod that is watched runs `until`.
Status LoadRuns(Span span, Time until, const Facts& facts, const Database& database, Records& records);

}  // namespace unidle::store
