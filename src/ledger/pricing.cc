#include "ledger/pricing.h"

#include <algorithm>

namespace unidle {

Pricing::Pricing(const History& history, const PriceList& prices)
    : history_(history), prices_(prices), of_node_(history.nodes.size()) {
  double gpus = 0;
  double cost = 0;
  std::optional<Name> only_model;
  for (std::uint32_t i = 0; i < history.nodes.size(); ++i) {
    if (history.nodes[i].gpus == 0) {
      continue;
    }
    const Rate rate = OfNode(i);
    only_model = only_model.value_or(rate.model) == rate.model ? rate.model : Name::kNone;
    gpus += ToGpus(history.nodes[i].gpus);
    cost += ToGpus(history.nodes[i].gpus) * rate.per_gpu_hour;
  }
  if (only_model) {
    of_cluster_ = {*only_model, cost / gpus};
  }
}

Pricing::Rate Pricing::OfModel(Name model) {
  auto known = used_.find(model);
  if (known == used_.end()) {
    known = used_.emplace(model, prices_.For(history_.Text(model))).first;
  }
  return {model, known->second.per_gpu_hour};
}

Pricing::Rate Pricing::OfNode(std::uint32_t node) {
  std::optional<Rate>& rate = of_node_[node];
  if (!rate) {
    const Node& described = history_.nodes[node];
    rate = {history_.names->Intern(ModelLabel(described, *history_.names)), 0};
    for (const CardSet& set : described.cards) {
      rate->per_gpu_hour += OfModel(set.model).per_gpu_hour * ToGpus(set.gpus) / ToGpus(described.gpus);
    }
  }
  return *rate;
}

Pricing::Rate Pricing::OfRun(const Run& run, std::uint32_t node) {
  const bool on_known_node = node != RunUsage::kAnyNode && history_.nodes[node].gpus > 0;
  if (on_known_node && (run.gpu_model == Name::kNone || OfNode(node).model != Name::kNone)) {
    return OfNode(node);
  }
  if (run.gpu_model == Name::kNone && node == RunUsage::kAnyNode && of_cluster_) {
    return *of_cluster_;
  }
  return OfModel(run.gpu_model);
}

Pricing::Rate Pricing::OfPool(const Tally& allocated) {
  if (allocated.hours.allocated() <= 0) {
    return OfModel(Name::kNone);
  }
  return {used_.size() == 1 ? used_.begin()->first : Name::kNone,
          allocated.cost.allocated() / allocated.hours.allocated()};
}

std::vector<PriceUsed> Pricing::Used() const {
  std::vector<PriceUsed> used;
  used.reserve(used_.size());
  for (const auto& [model, price] : used_) {
    used.push_back({history_.Text(model), price});
  }
  std::ranges::sort(used, {}, &PriceUsed::model);
  return used;
}

}  // namespace unidle
