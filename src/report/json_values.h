#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "replay/verdict.h"

// What the JSON reports share. Only their source files include this.
namespace unidle::json {

using Out = nlohmann::ordered_json;

Out Number(std::optional<double> value);
inline Out Percent(std::optional<double> ratio) { return ratio ? Number(*ratio * 100) : nullptr; }
inline Out NumberIf(bool known, double value) { return known ? Number(value) : nullptr; }
inline Out TextIf(const std::string& text) { return text.empty() ? Out(nullptr) : Out(text); }
Out BucketsOf(const Buckets& buckets, bool has_capacity, bool known = true, double factor = 1);
Out WindowOf(Span window);
Out DelaysOf(const replay::Delays& delays);
Out FidelityOf(const std::optional<replay::Fidelity>& fidelity);
// Adds "warnings" and "skipped".
void AddNotes(const Notes& notes, Out& out);
std::string Dump(const Out& out);

}  // namespace unidle::json
