#include "ledger/eligibility.h"

#include <algorithm>

#include "base/text.h"

namespace unidle {

std::string DescribeOffer(const Node& node, const History& history) {
  std::vector<std::string> offers;
  offers.reserve(node.offers.size());
  for (const CardSet& offer : node.offers) {
    offers.push_back(history.Text(offer.model));
  }
  std::ranges::sort(offers);
  std::string text = ModelLabel(node, *history.names) + (node.by_type_only ? "\nmig\n" : "\n\n") + Join(offers, ",");
  for (const Name name : node.partitions) {
    text += "\n" + history.Text(name);
  }
  return text;
}

bool HasModel(const Node& node, std::string_view wanted, const History& history) {
  if (wanted.empty()) {
    return !node.by_type_only || history.scheduler == Scheduler::kSlurm;
  }
  const std::vector<std::string_view> models = Split(wanted, ',');
  // Schedulers match their own names exactly; a table's names are matched by their words.
  if (!node.offers.empty()) {
    return std::ranges::any_of(
        node.offers, [&](const CardSet& offer) { return std::ranges::count(models, history.Text(offer.model)) > 0; });
  }
  const std::string label = ModelLabel(node, *history.names);
  if (label.empty()) {
    return history.scheduler != Scheduler::kSlurm || node.partitions.empty();
  }
  return std::ranges::any_of(models, [&](std::string_view model) { return NamesModel(model, label); });
}

bool IsInPartition(const Node& node, Name partitions, const History& history) {
  const std::vector<std::string_view> names = Split(history.Text(partitions), ',');
  return partitions == Name::kNone || node.partitions.empty() || std::ranges::any_of(node.partitions, [&](Name name) {
           return std::ranges::count(names, history.Text(name)) > 0;
         });
}

std::optional<Name> OwnerUnder(const Quota& quota, const Run& run) {
  if (quota.qos != run.qos ||
      (quota.model != Name::kNone && quota.model != run.gpu_model && quota.model != run.wanted_model)) {
    return std::nullopt;
  }
  return std::array{run.user, run.account, run.qos}[static_cast<std::size_t>(quota.scope)];
}

}  // namespace unidle
