#pragma once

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
};

}  // namespace unidle
