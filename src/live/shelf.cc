#include "live/shelf.h"

#include <span>
#include <utility>

namespace unidle::live {

void Shelf::Change(const Portion& portion, int sign) {
  uses_.resize(stock_.size());
  Use& use = uses_[portion.item];
  (portion.shared ? use.sharers : use.owners) += sign;
  use.consumed.resize(std::max(use.consumed.size(), portion.consumed.size()));
  for (std::size_t i = 0; i < portion.consumed.size(); ++i) {
    use.consumed[i] += sign * portion.consumed[i];
  }
}

void Shelf::Change(const std::vector<Pick>& picks, int sign) {
  for (const Pick& pick : picks) {
    Change(pick.portion, sign);
  }
}

bool Shelf::IsFree(const Portion& portion) const {
  if (portion.item >= uses_.size()) {
    return true;
  }
  const Use& use = uses_[portion.item];
  for (std::size_t i = 0; i < std::min(portion.consumed.size(), use.consumed.size()); ++i) {
    if (use.consumed[i] + portion.consumed[i] > stock_.item(portion.item).device->capacities[i].second.value) {
      return false;
    }
  }
  return use.owners <= 0 && (portion.shared || use.sharers <= 0);
}

double Shelf::Leftover(const Portion& portion) const {
  double least = 1;
  for (std::size_t i = 0; i < portion.consumed.size(); ++i) {
    const bool is_used = portion.item < uses_.size() && i < uses_[portion.item].consumed.size();
    const auto used = static_cast<double>(portion.consumed[i] + (is_used ? uses_[portion.item].consumed[i] : 0));
    const auto value = static_cast<double>(stock_.item(portion.item).device->capacities[i].second.value);
    least = std::min(least, value > 0 ? 1 - used / value : 1);
  }
  return least;
}

bool Shelf::AreFree(const std::vector<Pick>& picks) {
  std::size_t taken = 0;
  for (; taken < picks.size() && IsFree(picks[taken].portion); ++taken) {
    Change(picks[taken].portion, 1);
  }
  for (const Pick& pick : std::span(picks).first(taken)) {
    Change(pick.portion, -1);
  }
  return taken == picks.size();
}

std::vector<std::uint32_t> Shelf::Choices(NodeId node, const Want& want) const {
  const Stock::Menu& menu = stock_.menu(want.menu);
  std::vector<std::uint32_t> choices;
  const auto found = menu.by_node.find(node);
  std::ranges::merge(menu.everywhere, found == menu.by_node.end() ? std::span<const std::uint32_t>() : found->second,
                     std::back_inserter(choices));
  return choices;
}

bool Shelf::Meet(NodeId node, const std::vector<Want>& wants, std::size_t index, std::vector<std::uint32_t> choices,
                 std::vector<Pick>& picks) {
  const Want& want = wants[index];
  const Stock::Menu& menu = stock_.menu(want.menu);
  const std::size_t count =
      want.count == 0 ? std::max<std::size_t>(choices.size(), 1) : static_cast<std::size_t>(want.count);
  std::erase_if(choices, [&](std::uint32_t i) { return menu.barred[i] != 0 || !IsFree(menu.portions[i]); });
  if (choices.size() < count) {
    return want.or_made && std::ranges::all_of(*want.or_made, [&](const kube::NodeSelector& rule) {
             return rule.Matches(site_[node].labels, site_[node].name);
           });
  }
  std::ranges::sort(choices, {}, [&](std::uint32_t i) { return std::pair(Leftover(menu.portions[i]), i); });
  for (const std::uint32_t i : std::span(choices).first(count)) {
    Change(picks.emplace_back(index, menu.portions[i]).portion, 1);
  }
  return true;
}

std::optional<std::size_t> Shelf::Choose(NodeId node, const std::vector<Want>& wants, std::vector<Pick>& picks) {
  picks.clear();
  std::vector<std::pair<std::size_t, std::vector<std::uint32_t>>> order;
  order.reserve(wants.size());
  for (std::size_t i = 0; i < wants.size(); ++i) {
    order.emplace_back(i, Choices(node, wants[i]));
  }
  std::ranges::sort(order, {}, [](const auto& entry) { return std::pair(entry.second.size(), entry.first); });
  const auto unmet = std::ranges::find_if_not(
      order, [&](auto& entry) { return Meet(node, wants, entry.first, std::move(entry.second), picks); });
  Change(picks, -1);
  return unmet == order.end() ? std::nullopt : std::optional(unmet->first);
}

}  // namespace unidle::live
