#include "live/stock.h"

#include "base/escape.h"
#include "live/cel.h"

namespace unidle::live {
namespace {

std::string DeviceKey(const std::string& driver, const std::string& pool, const std::string& device) {
  return driver + " " + pool + " " + device;
}

// A device that is not shared has only to be large enough.
std::optional<Portion> PortionFor(ItemId id, const Stock::Item& item, const kube::Amounts& asked) {
  const kube::Device& device = *item.device;
  std::vector<std::optional<std::int64_t>> amounts(device.capacities.size());
  for (const auto& [name, amount] : asked) {
    const auto found = std::ranges::find(device.capacities, kube::Qualified(name, item.slice->driver),
                                         [](const auto& entry) { return entry.first; });
    if (found == device.capacities.end() || found->second.value < amount) {
      return std::nullopt;
    }
    amounts[static_cast<std::size_t>(found - device.capacities.begin())] = amount;
  }
  Portion portion{.item = id, .shared = device.shareable};
  for (std::size_t i = 0; portion.shared && i < amounts.size(); ++i) {
    const auto consumed = device.capacities[i].second.Consumed(amounts[i]);
    if (!consumed) {
      return std::nullopt;
    }
    portion.consumed.push_back(*consumed);
  }
  return portion;
}

std::vector<kube::NodeSelector> NodesOf(const kube::DeviceSlice& slice) {
  if (!slice.node.empty()) {
    return {kube::NodeSelector::ForNode(slice.node)};
  }
  return slice.nodes ? std::vector{*slice.nodes} : std::vector<kube::NodeSelector>();
}

}  // namespace

Stock::Stock(const Mirror& mirror, Site& site) : site_(site) {
  Intern({});
  // The newest generation of each pool, and how many slices it has.
  std::map<std::string, std::pair<std::int64_t, std::int64_t>> pools;
  for (const auto& [name, slice] : mirror.All<kube::DeviceSlice>()) {
    auto& [generation, slices] = pools[DeviceKey(slice->driver, slice->pool, "")];
    slices = slice->generation > generation ? 1 : slices + (slice->generation == generation ? 1 : 0);
    generation = std::max(generation, slice->generation);
  }
  std::map<NodeId, GpuCount> gpus;
  for (const auto& [name, slice] : mirror.All<kube::DeviceSlice>()) {
    const auto [generation, slices] = pools[DeviceKey(slice->driver, slice->pool, "")];
    const std::optional<NodeId> node = site.Find(slice->node);
    for (const kube::Device& device : slice->devices) {
      if (slice->generation == generation &&
          item_ids_.try_emplace(DeviceKey(slice->driver, slice->pool, device.name), items_.size()).second) {
        items_.push_back({slice, &device, "", slices >= slice->slices_in_pool});
        if (node && !device.unsupported) {
          gpus[*node].Add(ShareOfCard(*slice, device), 1);
        }
      }
    }
  }
  devices_ = items_.size();
  for (const auto& [node, count] : gpus) {
    site.RaiseGpus(node, count);
  }
}

std::int64_t Stock::ShareOf(const Portion& portion) const {
  const Item& of = items_[portion.item];
  const std::int64_t whole = of.device == nullptr ? 0 : ShareOfCard(*of.slice, *of.device);
  if (whole == 0) {
    return 0;
  }
  double largest = portion.shared ? 0 : 1;
  for (std::size_t i = 0; i < portion.consumed.size(); ++i) {
    const auto value = static_cast<double>(std::max<std::int64_t>(of.device->capacities[i].second.value, 1));
    largest = std::max(largest, std::min(1.0, static_cast<double>(portion.consumed[i]) / value));
  }
  // Only a device of the node's own is one of its cards.
  const std::int64_t most = of.slice->node.empty() ? 999 : 1000;
  return std::clamp<std::int64_t>(static_cast<std::int64_t>(largest * static_cast<double>(whole)), 1, most);
}

void Stock::List(Menu& menu, Portion portion, const std::vector<kube::NodeSelector>& nodes, bool barred) {
  const auto index = static_cast<std::uint32_t>(menu.portions.size());
  menu.least_share = index == 0 ? ShareOf(portion) : std::min(menu.least_share, ShareOf(portion));
  menu.portions.push_back(std::move(portion));
  menu.barred.push_back(static_cast<char>(barred));
  ++entries_;
  if (nodes.empty()) {
    menu.everywhere.push_back(index);
    return;
  }
  for (const NodeId node : site_.Matching(nodes)) {
    menu.by_node[node].push_back(index);
  }
}

Result<MenuId> Stock::MenuFor(const kube::DeviceRequest& request, const kube::DeviceClass& device_class) {
  kube::DeviceRequest key = request;
  key.name.clear();
  key.count = std::min(key.count, 1);
  key.selectors.insert(key.selectors.end(), device_class.selectors.begin(), device_class.selectors.end());
  const auto [entry, is_new] = device_menus_.try_emplace(key, static_cast<MenuId>(menus_.size()));
  if (!is_new) {
    return entry->second;
  }
  std::vector<DeviceSelector> selectors;
  for (const std::string& text : key.selectors) {
    Result<DeviceSelector> selector = DeviceSelector::Parse(text);
    if (!selector) {
      const bool own = selectors.size() < request.selectors.size();
      entry->second = InputError(selector.error().message + " in the selector \"" + Shorten(text, 200) + "\" of " +
                                 (own ? "its resource claim" : "DeviceClass " + Quoted(device_class.name)));
      return entry->second;
    }
    selectors.push_back(std::move(*selector));
  }
  Menu& menu = menus_.emplace_back();
  for (ItemId id = 0; id < devices_; ++id) {
    const Item& of = items_[id];
    if (!std::ranges::all_of(selectors, [&](const auto& rule) { return rule.Matches(of.slice->driver, *of.device); })) {
      continue;
    }
    if (auto portion = PortionFor(id, of, request.capacity)) {
      const bool barred = of.device->unsupported ||
                          kube::Repelling(of.device->taints, request.tolerations) != nullptr ||
                          (request.count == 0 && !of.pool_is_whole);
      List(menu, std::move(*portion), NodesOf(*of.slice), barred);
    }
  }
  return entry->second;
}

MenuId Stock::MenuFor(const std::vector<std::shared_ptr<const kube::Volume>>& volumes) {
  const auto [entry, is_new] = volume_menus_.try_emplace(volumes, menus_.size());
  if (is_new) {
    Menu& menu = menus_.emplace_back();
    for (const auto& volume : volumes) {
      const auto [id, unlisted] = item_ids_.try_emplace(volume->name, items_.size());
      if (unlisted) {
        items_.push_back({.volume = volume->name});
      }
      List(menu, {id->second}, volume->nodes, false);
    }
  }
  return entry->second;
}

std::vector<Pick> Stock::PicksOf(const kube::Allocation& allocation) const {
  std::vector<Pick> picks;
  for (const kube::Grant& grant : allocation.grants) {
    const auto found = item_ids_.find(DeviceKey(grant.driver, grant.pool, grant.device));
    if (found == item_ids_.end()) {
      continue;
    }
    Portion portion{.item = found->second, .shared = grant.shared};
    for (const auto& [name, capacity] :
         grant.shared ? items_[found->second].device->capacities : kube::Named<kube::Capacity>()) {
      std::int64_t& consumed = portion.consumed.emplace_back(0);
      for (const auto& [written, amount] : grant.consumed) {
        consumed += kube::Qualified(written, grant.driver) == name ? amount : 0;
      }
    }
    picks.push_back({0, std::move(portion)});
  }
  return picks;
}

PicksId Stock::Intern(std::vector<Pick> picks) {
  const auto [entry, is_new] = picks_ids_.try_emplace(std::move(picks), picks_.size());
  if (is_new) {
    picks_.push_back(&entry->first);
  }
  return entry->second;
}

}  // namespace unidle::live
