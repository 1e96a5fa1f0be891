#include "clients/lease_record.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/json.h"

namespace unidle {
namespace {

constexpr std::int64_t kLargestCount = std::numeric_limits<std::int32_t>::max();

std::int64_t Count(Json value) {
  return static_cast<std::int64_t>(std::clamp<double>(value.Number().value_or(0), 0, kLargestCount));
}

nlohmann::json NullIfEmpty(const std::string& text) { return text.empty() ? nlohmann::json() : nlohmann::json(text); }

}  // namespace

std::optional<LeaseRecord> ReadLease(const std::string& body, const std::string& note_key) {
  JsonParser parser;
  const Json lease = parser.Parse(body).value_or(Json());
  if (lease["metadata"]["resourceVersion"].String().empty() || !nlohmann::json::accept(body)) {
    return std::nullopt;
  }
  const Json spec = lease["spec"];
  return LeaseRecord{.object = body,
                     .holder = spec["holderIdentity"].Text(),
                     .acquire_time = spec["acquireTime"].Text(),
                     .renew_time = spec["renewTime"].Text(),
                     .duration = std::chrono::seconds{Count(spec["leaseDurationSeconds"])},
                     .transitions = Count(spec["leaseTransitions"]),
                     .note = lease["metadata"]["annotations"][note_key].Text()};
}

std::string WriteLease(const LeaseRecord& record, const std::string& name, const std::string& note_key) {
  nlohmann::json changes = {
      {"apiVersion", "coordination.k8s.io/v1"},
      {"kind", "Lease"},
      {"metadata", {{"name", name}}},
      {"spec",
       {{"holderIdentity", record.holder},
        {"acquireTime", NullIfEmpty(record.acquire_time)},
        {"renewTime", NullIfEmpty(record.renew_time)},
        {"leaseDurationSeconds",
         std::clamp<std::int64_t>(std::chrono::ceil<std::chrono::seconds>(record.duration).count(), 1, kLargestCount)},
        {"leaseTransitions", std::min(record.transitions, kLargestCount)}}}};
  if (!note_key.empty()) {
    changes["metadata"]["annotations"][note_key] = NullIfEmpty(record.note);
  }
  nlohmann::json lease = record.object.empty() ? nlohmann::json::object() : nlohmann::json::parse(record.object);
  lease.merge_patch(changes);
  return lease.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string MicroTimeNow() {
  const auto now = std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());
  const auto second = std::chrono::floor<std::chrono::seconds>(now);
  std::string text = FormatIso(second);
  return text.insert(text.size() - 1, fmt::format(".{:06}", (now - second).count()));
}

}  // namespace unidle
