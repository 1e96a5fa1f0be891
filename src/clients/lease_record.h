#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/time.h"

namespace unidle {

// What an election uses of a coordination.k8s.io Lease.
struct LeaseRecord {
  std::string object;  // The whole Lease as it was read; empty if there is none.
  std::string holder;
  std::string acquire_time;
  std::string renew_time;
  Duration duration{};  // Zero if it is not stated.
  std::int64_t transitions = 0;
  std::string note;
};

// Nothing unless `body` is a Lease with a resourceVersion.
std::optional<LeaseRecord> ReadLease(const std::string& body, const std::string& note_key);
// Lays the record over its object, which keeps the resourceVersion and whatever others have put there.
std::string WriteLease(const LeaseRecord& record, const std::string& name, const std::string& note_key);
std::string MicroTimeNow();

}  // namespace unidle
