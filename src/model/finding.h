#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace unidle {

struct Evidence {
  std::string key;  // Names its unit.
  double value = 0;
  std::string text;  // The same fact as a sentence.
};

struct Owner {
  std::string kind;  // user, account, partition or node.
  std::string name;
  double gpu_hours = 0;
};

// What a replay of the history gives back under a fix, against a replay without it.
struct Gain {
  double freed_gpu_hours = 0;      // No longer allocated, for the same work.
  double unblocked_gpu_hours = 0;  // No longer free while a job waited.
  double cost = 0;                 // Of both.
  double mean_delay_before_s = 0;
  double mean_delay_after_s = 0;
  std::string change;                 // What was replayed.
  std::vector<std::string> settings;  // The lines that make that change on Slurm.
  std::vector<std::string> caveats;

  [[nodiscard]] double gpu_hours() const { return freed_gpu_hours + unblocked_gpu_hours; }
};

// One kind of waste, how large it is, whose it is and what to do about it.
struct Finding {
  std::string id;
  std::string title;
  std::optional<double> gpu_hours;  // Unknown where the input shows the fault and not its price.
  std::optional<double> cost;
  // Set for an estimate, which then lies between this and `gpu_hours`.
  std::optional<double> at_least_gpu_hours;
  std::vector<Evidence> evidence;
  std::vector<Owner> owners;      // Largest first.
  std::vector<std::string> jobs;  // The largest few.
  std::string advice;
  std::vector<std::string> fix;  // Lines to paste. The first can stand alone.
  std::optional<Gain> gain;
  std::string why_no_gain;                              // Where replay was asked for and gives no figure.
  std::vector<std::pair<std::uint32_t, float>> by_run;  // GPU-hours, for a finding about runs.
};

}  // namespace unidle
