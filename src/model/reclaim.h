#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "model/run.h"

// What reclaim decides and records. The names are stored in journals and printed as JSON.
namespace unidle::reclaim {

enum class Action : std::uint8_t { kCancel, kRequeue, kEvict, kScaleDown };
constexpr std::array<std::string_view, 4> kActionNames = {"cancel", "requeue", "evict", "scale_down"};
constexpr std::array<std::string_view, 4> kActionsDone = {"cancelled", "requeued", "evicted", "scaled down"};

enum class Move : std::uint8_t { kLeave, kWait, kWarn, kSignal, kStop, kWithdraw };
constexpr std::array<std::string_view, 6> kMoveNames = {"leave", "wait", "warn", "signal", "stop", "withdraw"};

// Those that end in -ing are intents, written before the cluster is touched. The last three close a case.
enum class Step : std::uint8_t {
  kWarning,
  kDelivered,
  kWarned,
  kSnoozed,
  kSignalling,
  kSignalled,
  kStopping,
  kFailed,
  kReclaimed,
  kWithdrawn,
  kEnded
};
constexpr std::array<std::string_view, 11> kStepNames = {"warning",    "delivered", "warned",   "snoozed",
                                                         "signalling", "signalled", "stopping", "failed",
                                                         "reclaimed",  "withdrawn", "ended"};

constexpr bool Closes(Step step) { return step >= Step::kReclaimed; }

template <typename Enum, std::size_t kCount>
std::string NameIn(const std::array<std::string_view, kCount>& names, Enum value) {
  return std::string(names.at(static_cast<std::size_t>(value)));
}

// What showed a job to be idle.
struct Evidence {
  Time from;
  Time last_sample;               // Of the series that ends first.
  std::string method;             // How its GPUs were told: labels, indexes or node.
  std::vector<std::string> gpus;  // Those that were looked at, as HOST/UUID.
  std::int64_t samples = 0;
  double peak_gpu_percent = 0;
  std::optional<double> peak_cpu_cores;
  Duration longest_gap{};
};

// A job, as reports and the journal name it.
struct Subject {
  std::string id;        // What people call it, which may be used again.
  std::string instance;  // This run of it, and no other.
  std::string user;
  std::string account;
  Kind kind = Kind::kUnknown;
  std::optional<double> gpus;  // Physical ones.
  Maybe<Time> limit;           // When it would be ended anyway.
};

struct Verdict {
  Move move = Move::kLeave;
  std::string reason;  // A fixed word.
  std::string why;
  std::string rule;  // Empty where none covers the job.
  Action action = Action::kCancel;
  Maybe<Time> due;  // The end of its grace and snooze.
  std::optional<Evidence> evidence;
};

struct Entry {
  Time time;
  Step step = Step::kWarning;
  std::string case_id;  // Shared by the steps from one warning to its end.
  Subject job;
  std::vector<std::string> parts;  // The instance of each pod or component.
  std::string rule;
  Action action = Action::kCancel;
  std::string detail;
  Maybe<Time> due;
  Maybe<Time> idle_since;
  std::optional<Evidence> evidence;
};

// An estimate, since nobody knows how long a job would have stayed. The least is always 0.
struct Winnings {
  std::int64_t jobs = 0;
  std::int64_t jobs_without_ceiling = 0;  // They have no time limit, or an unknown share of a GPU.
  std::optional<double> gpu_hours = 0;    // Had each stayed idle for as long again, within its limit.
  std::optional<double> most_gpu_hours = 0;
};

Winnings WonBy(std::span<const Entry> entries);

struct PassReport {
  struct Row {
    Subject job;
    Verdict verdict;
    bool done = false;
    std::string problem;
  };

  Time time;
  bool applied = false;
  std::vector<Row> rows;
  std::optional<Winnings> won;  // Of the whole journal, if there is one.
};

}  // namespace unidle::reclaim
