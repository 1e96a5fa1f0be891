#include "placement/ceiling.h"

#include <map>
#include <numeric>
#include <vector>

namespace unidle::placement {
namespace {

constexpr double kTolerance = 1e-9;
// With more distinct shares than this the solve takes minutes, and nearly every card can be filled anyway.
constexpr std::size_t kMostSizes = 250;

using Vector = std::vector<double>;

// How many of each size the card holds that is worth most at these prices.
Vector BestPattern(const std::vector<std::size_t>& sizes, const Vector& prices) {
  Vector worth(kWhole + 1);
  std::vector<std::size_t> last(kWhole + 1, sizes.size());
  for (std::size_t room = 1; room <= kWhole; ++room) {
    for (std::size_t i = 0; i < sizes.size() && sizes[i] <= room; ++i) {
      if (const double value = worth[room - sizes[i]] + prices[i]; value > worth[room]) {
        worth[room] = value;
        last[room] = i;
      }
    }
  }
  Vector pattern(sizes.size());
  for (std::size_t room = kWhole; last[room] < sizes.size(); room -= sizes[last[room]]) {
    pattern[last[room]] += 1;
  }
  return pattern;
}

double Dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

// Gilmore and Gomory's column generation. Every pattern costs one card, so the prices are the inverse's column sums.
std::optional<double> FewestCards(const std::vector<std::size_t>& sizes, Vector cards) {
  const std::size_t count = sizes.size();
  std::vector<Vector> inverse(count, Vector(count));
  for (std::size_t i = 0; i < count; ++i) {
    inverse[i][i] = 1;
  }
  for (std::size_t pivots = 0; pivots < 100 * (count + 1); ++pivots) {
    Vector prices(count);
    for (const Vector& row : inverse) {
      std::transform(row.begin(), row.end(), prices.begin(), prices.begin(), std::plus());
    }
    const Vector pattern = BestPattern(sizes, prices);
    if (Dot(pattern, prices) <= 1 + kTolerance) {
      return std::accumulate(cards.begin(), cards.end(), 0.0);
    }
    Vector direction(count);
    std::size_t out = count;
    for (std::size_t i = 0; i < count; ++i) {
      direction[i] = Dot(inverse[i], pattern);
      if (direction[i] > kTolerance && (out == count || cards[i] / direction[i] < cards[out] / direction[out])) {
        out = i;
      }
    }
    const Vector leaving = inverse[out];
    const double leaving_cards = cards[out];
    for (std::size_t i = 0; i < count; ++i) {
      const double factor = (direction[i] - (i == out ? 1 : 0)) / direction[out];
      cards[i] -= factor * leaving_cards;
      for (std::size_t j = 0; j < count; ++j) {
        inverse[i][j] -= factor * leaving[j];
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<double> Ceiling(std::span<const Need> needs) {
  std::map<std::size_t, double> counts;
  double demand = 0;
  for (const Need& need : needs) {
    if (need.mig != MigShape::kNone) {
      return std::nullopt;
    }
    if (need.gpus > 0) {
      counts[static_cast<std::size_t>(need.milli)] += need.gpus;
      demand += static_cast<double>(need.gpu_milli()) / kWhole;
    }
  }
  std::vector<std::size_t> sizes;
  Vector cards;
  for (const auto& [size, count] : counts) {
    sizes.push_back(size);
    cards.push_back(count);
  }
  const auto fewest = sizes.empty() || sizes.size() > kMostSizes ? std::nullopt : FewestCards(sizes, cards);
  return fewest ? std::optional(demand / *fewest) : std::nullopt;
}

}  // namespace unidle::placement
