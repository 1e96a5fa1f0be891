#pragma once

#include <array>
#include <cstddef>

namespace unidle {

// A value for each of an enum's, which run from 0 to kCount - 1.
template <typename Key, typename T, std::size_t kCount>
class EnumArray {
 public:
  static constexpr std::size_t kSize = kCount;

  T& operator[](Key key) { return values_[static_cast<std::size_t>(key)]; }
  const T& operator[](Key key) const { return values_[static_cast<std::size_t>(key)]; }

 private:
  std::array<T, kCount> values_{};
};

}  // namespace unidle
