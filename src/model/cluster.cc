#include "model/cluster.h"

#include <algorithm>

#include "base/text.h"

namespace unidle {

namespace {

void AddTo(std::vector<CardSet>& sets, Name model, GpuUnits amount) {
  const auto known = std::ranges::find(sets, model, &CardSet::model);
  if (known == sets.end()) {
    sets.push_back({model, amount});
  } else {
    known->gpus += amount;
  }
}

}  // namespace

void Node::AddCards(Name model, GpuUnits amount) {
  if (amount <= 0) {
    return;
  }
  gpus += amount;
  AddTo(cards, model, amount);
}

void Node::Offer(Name type, GpuUnits amount) { AddTo(offers, type, amount); }

std::string ModelLabel(const Node& node, const Names& names) {
  std::vector<std::string> models;
  for (const CardSet& set : node.cards) {
    if (set.model != Name::kNone) {
      models.push_back(names[set.model]);
    }
  }
  std::ranges::sort(models);
  return Join(models, "+");
}

}  // namespace unidle
