#pragma once

#include <cstdint>
#include <list>
#include <unordered_map>

namespace unidle::replay {

// Holds so many datasets, and drops the one that was used longest ago.
class DataCache {
 public:
  explicit DataCache(std::size_t capacity) : capacity_(capacity) {}

  // Counts as a use.
  bool Has(std::uint64_t dataset) {
    const auto found = places_.find(dataset);
    if (found != places_.end()) {
      order_.splice(order_.end(), order_, found->second);
    }
    return found != places_.end();
  }

  void Add(std::uint64_t dataset) {
    if (!Has(dataset)) {
      places_[dataset] = order_.insert(order_.end(), dataset);
    }
    if (order_.size() > capacity_) {
      places_.erase(order_.front());
      order_.pop_front();
    }
  }

 private:
  std::size_t capacity_;
  std::list<std::uint64_t> order_;
  std::unordered_map<std::uint64_t, std::list<std::uint64_t>::iterator> places_;
};

}  // namespace unidle::replay
