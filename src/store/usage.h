#pragma once

#include "store/schema.h"
#include "store/store.h"

// The summaries of telemetry, and the devices that they are of.
namespace unidle::store {

Status AddUsage(const Telemetry& telemetry, Duration step, Database& database);
Status ForgetUsage(Time before, Database& database);
// From the first point to the last.
Result<Span> UsageExtent(const Database& database);
Status LoadUsage(Span span, const Database& database, Telemetry& telemetry);

}  // namespace unidle::store
