#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/time.h"
#include "model/reclaim.h"

namespace unidle::reclaim {

// What a part has on one node.
struct Seat {
  std::vector<std::string> names;  // The node's, and then any other that telemetry may know it by.
  std::vector<int> indexes;        // Slurm's, where it gives them.
  int node_cards = 0;              // 0 where unknown.
};

// A pod, a Slurm job, or a component of a heterogeneous one.
struct Part {
  std::string instance;    // A pod's UID.
  std::string label;       // As telemetry has it: the raw job number, or the pod's name.
  std::string name_space;  // Empty on Slurm.
  std::string name;
  std::string user;
  std::string account;
  std::string partition;
  std::string qos;
  std::map<std::string, std::string, std::less<>> labels;
  Kind kind = Kind::kUnknown;
  int devices = 0;  // Cards, MIG instances or shared cards, over all its seats.
  int containers = 1;
  std::vector<Seat> seats;
};

struct Signal {
  std::string name;
  bool to_batch_shell = false;

  bool operator==(const Signal&) const = default;
};

// The owner of pods that would come back if they were evicted.
struct Scalable {
  std::string kind;
  std::string path;
  std::string uid;
  std::string version;
};

// All that works together, and so is judged and stopped together.
struct Job : Subject {
  std::vector<Part> parts;
  Time since;                          // When the last of its parts started or was resumed.
  std::string obstacle;                // Why it may not be stopped, whatever the rules say.
  std::optional<Duration> snooze;      // As its owner asks, before the rules bound it.
  std::vector<std::string> wanted_by;  // Keys of Listing::waiting.
  std::optional<Action> only_action;   // Pods leave the rules no choice.

  std::string target;  // The job or component that has the comment.
  std::string comment;
  bool is_batch = false;
  bool can_requeue = false;
  bool bears_warning = false;
  std::optional<Signal> signal;
  std::optional<Scalable> owner;
};

struct Listing {
  std::vector<Job> jobs;                  // Those that hold GPUs.
  std::set<std::string> staying;          // The instance of each part that holds its place and is not on its way out.
  std::map<std::string, double> waiting;  // The GPUs that waiting jobs want, by what they could run on.
};

// Longer than any rule allows.
constexpr Duration kLongestSnooze = std::chrono::days{365};

// An owner who asks for a snooze in words that are no duration gets the longest.
inline Duration SnoozeOf(std::string_view text) { return ParseDuration(text).value_or(kLongestSnooze); }

}  // namespace unidle::reclaim
