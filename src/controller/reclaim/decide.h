#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "controller/reclaim/job.h"
#include "controller/reclaim/readings.h"
#include "controller/reclaim/rules.h"

// What to do about one job. Nothing here has a clock or does I/O.
namespace unidle::reclaim {

// Where one warning stands, by the journal's entries so far.
struct Case {
  Entry opening;
  std::set<std::string> delivered;  // Channels.
  Maybe<Time> warned;               // When the last of them had it.
  Maybe<Time> grace_ends;
  Maybe<Time> snoozed;  // When a snooze was first seen.
  Maybe<Time> snoozed_until;
  Maybe<Time> signalled;
  std::optional<Entry> request;  // To stop it, while what came of that is not known.
  std::string last_failure;

  void Add(const Entry& entry);
};

// What a pass has done so far, and what is asked of it.
struct Tally {
  int warnings = 0;
  int actions = 0;
  std::map<std::string, double> waiting;  // As in Listing.
  std::map<std::string, double> freed;    // For those, by this pass.

  [[nodiscard]] bool IsWanted(const Job& job) const;
  void Free(const Job& job);
};

// From when telemetry is needed, if the verdict depends on it. `open` may be null.
Maybe<Time> NeedsReadingsFrom(const Job& job, const Case* open, const Rules& rules, Time now);
Verdict Decide(const Job& job, const Case* open, const Rules& rules, const Readings& readings, const Tally& tally,
               Time now);

// The entry that the cluster's state calls for before any verdict: the job has gone, or a request to stop it is in
// doubt.
std::optional<Entry> Reconcile(const Case& open, const Listing& listing, Time now);

}  // namespace unidle::reclaim
