#include "model/cluster.h"

#include <algorithm>

#include "base/text.h"

namespace unidle {

void Node::AddCards(Name model, GpuUnits amount) {
  if (amount <= 0) {
    return;
  }
  gpus += amount;
  const auto known = std::ranges::find(cards, model, &CardSet::model);
  if (known == cards.end()) {
    cards.push_back({model, amount});
  } else {
    known->gpus += amount;
  }
}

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
