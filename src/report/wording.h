#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "advice/audit.h"

// The phrases that the terminal and the HTML page share.
namespace unidle::wording {

// From useful work to nothing at all.
inline constexpr std::array<Bucket, kBucketNames.size()> kBucketOrder = {
    Bucket::kWorking,    Bucket::kUnderfilled, Bucket::kStalled,  Bucket::kIdle,
    Bucket::kUnmeasured, Bucket::kHeldBack,    Bucket::kStranded, Bucket::kFragmented,
    Bucket::kNoDemand,   Bucket::kUnexplained, Bucket::kDown};

std::string Label(std::string_view key);  // "no_demand" as "no demand".
std::string_view Meaning(Bucket bucket);  // At most 27 characters.
std::string_view Remedy(Bucket bucket);
std::string_view GroupName(const Group& group);

// "GPU-hours", or for a snapshot "GPUs"; the singular where the amount is 1.
std::string Amount(const Audit& audit, double amount);
// For a snapshot, money is by the hour.
std::string Money(const Audit& audit, double cost);
// What the buckets are shares of: capacity where it is known, else the allocation.
double Whole(const Ledger& ledger);
inline bool KnowsOvercommitted(const Ledger& ledger) { return ledger.has_allocation && !ledger.sweep.bins.empty(); }

std::string Scope(const Audit& audit);     // "64 GPUs, 2026-06-01 to 2026-07-01 (30 days), 1,200 jobs"
std::string Headline(const Audit& audit);  // One sentence, with no full stop.
std::string Coverage(const Audit& audit);  // How much telemetry covers; empty with nothing allocated.
std::string Size(const Audit& audit, const Finding& finding);
// "1,200 back", or "its fix loses 30"
std::string Back(const Gain& gain);
// "1,200 GPU-hours, $2,400; mean delay 3 h to 2 h"
std::string GainSize(const Audit& audit, const Gain& gain);
// What replay says of a finding's fix, as a sentence; empty if it was not asked.
std::string Replayed(const Audit& audit, const Finding& finding);
// The settings that were replayed, unless the fix has them all.
std::vector<std::string> FurtherSettings(const Finding& finding);
std::string Owners(const Finding& finding, std::size_t most);
// Short facts: waits, activity, energy and failures, where known.
std::vector<std::string> Facts(const Audit& audit);
// Warnings, then skipped records.
std::vector<std::string> Caveats(const Notes& notes);
// Whether the window's times are dates, rather than offsets from a trace's own zero.
bool HasDates(const Audited& audited);

}  // namespace unidle::wording
