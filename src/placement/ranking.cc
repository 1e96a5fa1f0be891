#include "placement/ranking.h"

#include <bit>
#include <utility>

namespace unidle::placement {
namespace {

constexpr auto kCheapestFirst = [](const auto& a, const auto& b) { return b.best < a.best; };

// What a machine alone can answer.
Need Bare(Need need) {
  need.reach = kEverywhere;
  need.terms = 0;
  return need;
}

}  // namespace

void Ranking::Set(std::uint32_t kind, std::uint32_t position, Ranked value) {
  std::vector<Ranked>& tree = trees_[kind];
  std::size_t at = tree.size() / 2 + position;
  while (tree[at] != value) {
    tree[at] = value;
    if (at == 1) {
      break;
    }
    value = std::min(value, tree[at ^ 1U]);
    at /= 2;
  }
}

void Ranking::Push(std::uint32_t kind, std::uint32_t at) const {
  if (trees_[kind][at].cost != kUnfit) {
    branches_.push_back({trees_[kind][at], kind, at});
    std::push_heap(branches_.begin(), branches_.end(), kCheapestFirst);
  }
}

void Ranking::Descend() const {
  std::pop_heap(branches_.begin(), branches_.end(), kCheapestFirst);
  auto [best, kind, at] = branches_.back();
  branches_.pop_back();
  const std::vector<Ranked>& tree = trees_[kind];
  while (at < tree.size() / 2) {
    at *= 2;
    at += tree[at] == best ? 0 : 1;
    Push(kind, at ^ 1U);
  }
}

std::int64_t RoundDown(std::int64_t amount) {
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(amount)));
}

Need Coarse(const Need& need) {
  constexpr int kStep = 125;
  if (need.gpus == 0) {
    return {.millicpus = RoundDown(need.millicpus)};
  }
  return {.gpus = need.gpus,
          .milli = need.mig == MigShape::kNone ? std::max(1, need.milli / kStep * kStep) : need.milli,
          .mig = need.mig};
}

Need RankingKeys::For(const Need& need) const { return own_.contains(Bare(need)) ? Bare(need) : Coarse(need); }

void RankingKeys::NoteDetour(const Fleet& fleet, const Need& need, std::size_t nodes) {
  constexpr std::size_t kShortDetour = 16;
  constexpr std::size_t kRefreshesPerStep = 2;
  constexpr std::size_t kMostOwn = 64;  // Bounds their memory.
  if (nodes <= kShortDetour || own_.size() == kMostOwn) {
    return;
  }
  auto& [saved, stamp] = accounts_[Bare(need)];
  const auto upkeep = std::min<std::size_t>(fleet.stamp() - std::exchange(stamp, fleet.stamp()), fleet.size());
  saved = std::max(saved + nodes * kRefreshesPerStep, upkeep) - upkeep;
  if (saved >= fleet.size()) {
    own_.insert(Bare(need));
  }
}

}  // namespace unidle::placement
