#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

namespace unidle {

// A stable sort by an unsigned 64-bit key. On millions of events it is several times faster than std::sort.
template <typename T, typename Key>
void RadixSort(std::vector<T>& items, Key key) {
  constexpr unsigned kBits = 11;
  constexpr std::uint64_t kMask = (1U << kBits) - 1;
  std::uint64_t largest = 0;
  for (const T& item : items) {
    largest = std::max<std::uint64_t>(largest, key(item));
  }
  std::vector<T> other(items.size());
  for (unsigned shift = 0; shift < 64 && (largest >> shift) != 0; shift += kBits) {
    std::array<std::size_t, kMask + 1> next{};
    for (const T& item : items) {
      ++next[(key(item) >> shift) & kMask];
    }
    std::size_t total = 0;
    for (std::size_t& count : next) {
      total += std::exchange(count, total);
    }
    for (const T& item : items) {
      other[next[(key(item) >> shift) & kMask]++] = item;
    }
    items.swap(other);
  }
}

}  // namespace unidle
