#include "placement/mix.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace unidle::placement {
namespace {

constexpr std::size_t kMostShapes = 512;  // Bounds the time that rating a node takes.
constexpr double kForgotten = 1.0 / 16;

}  // namespace

void Mix::Fade() {
  for (auto& [need, count] : counts_) {
    count /= 2;
  }
  std::erase_if(counts_, [](const auto& entry) { return entry.second < kForgotten; });
}

std::vector<Shape> Mix::Commonest(double coverage) const {
  std::map<Need, std::pair<double, double>> count_and_memory;
  double total = 0;
  for (const auto& [need, count] : counts_) {
    Need key = need;
    key.memory_mib = 0;
    auto& sums = count_and_memory[key];
    sums.first += count;
    sums.second += count * static_cast<double>(need.memory_mib);
    total += count;
  }
  std::vector<Shape> shapes;
  shapes.reserve(count_and_memory.size());
  for (const auto& [need, sums] : count_and_memory) {
    shapes.emplace_back(need, sums.first).need.memory_mib = std::llround(sums.second / sums.first);
  }
  std::ranges::sort(shapes, std::greater(), [](const Shape& shape) {
    const Need& need = shape.need;
    return std::tuple(shape.weight, need.millicpus, need.milli, need.gpus, need.reach, need.mig);
  });
  double covered = 0;
  std::size_t kept = 0;
  while (kept < std::min(shapes.size(), kMostShapes) && covered < coverage * total) {
    covered += shapes[kept++].weight;
  }
  shapes.resize(kept);
  for (Shape& shape : shapes) {
    shape.weight /= covered;
  }
  return shapes;
}

}  // namespace unidle::placement
