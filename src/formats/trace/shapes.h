#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/trace/event.h"
#include "model/timeline.h"

namespace unidle::trace {

// Turns operators' recorded arguments into Timeline::details. Each distinct set of them is worked out once.
class DetailTable {
 public:
  explicit DetailTable(Timeline& timeline) : timeline_(timeline) {}

  // The operator's place in the table. Shapes are read only where `is_matrix`.
  std::uint32_t Add(const Event& event, bool is_matrix);
  // Traces before PyTorch 2.1 lack strides, so their forward convolutions are priced from the backward ones.
  void Finish();

 private:
  Timeline& timeline_;
  std::string key_;
  std::unordered_map<std::size_t, std::uint32_t> places_;  // By the key's hash.
  std::map<std::vector<Shape>, OperatorCost> forward_costs_;
  std::vector<std::pair<std::uint32_t, std::vector<Shape>>> unpriced_;
};

}  // namespace unidle::trace
