#pragma once

#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

namespace unidle {

// SplitMix64. It is small enough for each node to have one, and gives the same numbers with every standard library,
// which std's distributions do not.
class Random {
 public:
  explicit Random(std::uint64_t seed, std::uint64_t stream = 0) : state_(Mix(Mix(seed) + stream)) {}

  double Uniform() { return static_cast<double>(Next() >> 11U) * 0x1p-53; }  // From 0, up to but not including 1.
  double Between(double low, double high) { return low + (high - low) * Uniform(); }
  std::uint64_t Below(std::uint64_t bound) { return Next() % bound; }
  double Exponential(double mean) { return -mean * std::log(1 - Uniform()); }

  template <typename T>
  void Shuffle(std::vector<T>& items) {
    for (std::size_t left = items.size(); left > 1; --left) {
      std::swap(items[left - 1], items[Below(left)]);
    }
  }

 private:
  static std::uint64_t Mix(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31U);
  }
  std::uint64_t Next() { return Mix(state_ += 0x9E3779B97F4A7C15); }

  std::uint64_t state_;
};

}  // namespace unidle
