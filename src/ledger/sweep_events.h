#pragma once

#include <cstdint>
#include <vector>

#include "ledger/demand.h"

namespace unidle {

// Each lasts for a span, and gives one event at its start and one at its end. The comments say what `index` counts.
enum class Change : std::uint8_t {
  kPlacement,     // placements
  kUnplacedRun,   // runs
  kWait,          // requests
  kWaitOfMany,    // runs: an array whose tasks wait together
  kQuotaUse,      // runs
  kBlindness,     // nothing: a job may be waiting whose request, or wait, is not known
  kNodeLifetime,  // nodes
  kOutage,        // outages
  kReservation,   // SweepEvents::reserved
};

struct Event {
  Duration after_start;  // Of the window.
  std::uint32_t index = 0;
  Change change = Change::kPlacement;
  std::int8_t sign = 1;  // -1 at the end of the span.
};

// Everything that changes inside the window, in time order.
struct SweepEvents {
  std::vector<Event> events;
  std::vector<Name> reservations{Name::kNone};                    // Sorted by name.
  std::vector<std::pair<std::uint32_t, std::uint32_t>> reserved;  // A node and its index in `reservations`.

  SweepEvents(const History& history, const Demand& demand, Span window);
};

}  // namespace unidle
