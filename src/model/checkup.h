#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace unidle {

enum class Health : std::uint8_t {
  kOk,
  kMissing,  // Something that unidle can do without.
  kBroken,   // It is there, or was asked for, and does not work.
};

// One thing that `unidle doctor` looked at.
struct Exam {
  std::string id;
  Health health = Health::kOk;
  std::string found;
  std::string fix;  // What it is for and how to get it; empty if it is in order.
};

using Checkup = std::vector<Exam>;

inline bool IsSound(const Checkup& checkup) { return std::ranges::count(checkup, Health::kBroken, &Exam::health) == 0; }

}  // namespace unidle
