#include "report/json_values.h"

#include <cmath>

namespace unidle::json {

// Nine decimals hide the rounding errors that depend on the order of additions, and keep a second of one GPU.
// A whole number has no ".0", so that a count reads as an integer.
Out Number(std::optional<double> value) {
  if (!value) {
    return nullptr;
  }
  const double scale = std::abs(*value) < 1e3 ? 1e9 : 1e6;
  const double rounded = std::round(*value * scale) / scale;
  return std::abs(rounded) < 0x1p53 && rounded == std::floor(rounded) ? Out(static_cast<std::int64_t>(rounded))
                                                                      : Out(rounded);
}

Out BucketsOf(const Buckets& buckets, bool has_capacity, bool known, double factor) {
  Out out = Out::object();
  for (const Bucket bucket : Buckets::Keys()) {
    if (has_capacity || IsAllocated(bucket)) {
      out[std::string(NameOf(bucket))] = NumberIf(known, buckets[bucket] * factor);
    }
  }
  return out;
}

Out WindowOf(Span window) {
  return {{"from", FormatIso(window.from)}, {"to", FormatIso(window.to)}, {"hours", Number(Hours(window.length()))}};
}

Out DelaysOf(const replay::Delays& delays) {
  const bool known = delays.jobs > 0;
  const auto at = [&](std::size_t percent) { return known ? Number(delays.percentiles[percent]) : Out(nullptr); };
  return {{"jobs", delays.jobs},
          {"mean_s", NumberIf(known, delays.mean)},
          {"gpu_weighted_mean_s", NumberIf(known, delays.gpu_weighted)},
          {"median_s", at(50)},
          {"p95_s", at(95)},
          {"p99_s", at(99)},
          {"max_s", at(100)}};
}

Out FidelityOf(const std::optional<replay::Fidelity>& fidelity) {
  if (!fidelity) {
    return nullptr;
  }
  return {{"recorded_wait", DelaysOf(fidelity->recorded)},
          {"replayed_wait", DelaysOf(fidelity->replayed)},
          {"close_percent", Percent(fidelity->close_share)},
          {"daily_correlation", Number(fidelity->daily_correlation)}};
}

void AddNotes(const Notes& notes, Out& out) {
  out["warnings"] = out["skipped"] = Out::array();
  for (const Warning& warning : notes.warnings()) {
    out["warnings"].push_back(
        {{"id", warning.id}, {"message", warning.message}, {"count", warning.count}, {"examples", warning.examples}});
  }
  for (const Skipped& skipped : notes.skipped()) {
    out["skipped"].push_back({{"cause", skipped.cause},
                              {"count", skipped.count},
                              {"file", skipped.file},
                              {"line", skipped.line},
                              {"value", TextIf(skipped.value)}});
  }
}

std::string Dump(const Out& out) { return out.dump(2, ' ', false, Out::error_handler_t::replace) + "\n"; }

}  // namespace unidle::json
