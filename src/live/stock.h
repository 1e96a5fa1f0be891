#pragma once

#include <deque>

#include "base/error.h"
#include "live/site.h"

namespace unidle::live {

using ItemId = std::uint32_t;
using MenuId = std::uint32_t;
using PicksId = std::uint32_t;

// An item, or a part of one.
struct Portion {
  ItemId item = 0;
  std::vector<std::int64_t> consumed;  // Of each of the device's capacities.
  bool shared = false;                 // Otherwise it is the whole item.

  auto operator<=>(const Portion&) const = default;
};

// So many of a menu's portions. A count of 0 is all that the node has.
struct Want {
  MenuId menu = 0;
  int count = 1;
  std::optional<std::vector<kube::NodeSelector>> or_made;  // Where a provisioner can make one instead.

  auto operator<=>(const Want&) const = default;
};

struct Pick {
  std::size_t want = 0;
  Portion portion;

  auto operator<=>(const Pick&) const = default;
};

// The things that pods take one by one: DRA devices, and volumes that no claim is bound to.
class Stock {
 public:
  struct Item {
    std::shared_ptr<const kube::DeviceSlice> slice;
    const kube::Device* device = nullptr;
    std::string volume;
    bool pool_is_whole = true;
  };
  // What would meet one request.
  struct Menu {
    std::vector<Portion> portions;
    std::unordered_map<NodeId, std::vector<std::uint32_t>> by_node;
    std::vector<std::uint32_t> everywhere;
    std::vector<char> barred;      // By portion: it matches, and may not be taken.
    std::int64_t least_share = 0;  // Of a card, in thousandths.
  };

  // Tells the site of the GPUs among the devices.
  Stock(const Mirror& mirror, Site& site);

  [[nodiscard]] const Item& item(ItemId id) const { return items_[id]; }
  [[nodiscard]] const Menu& menu(MenuId id) const { return menus_[id]; }
  [[nodiscard]] std::size_t size() const { return items_.size(); }
  [[nodiscard]] std::size_t entries() const { return entries_ + picks_.size(); }
  // Of a card, in thousandths.
  [[nodiscard]] std::int64_t ShareOf(const Portion& portion) const;

  // Fails on a selector that we do not understand.
  Result<MenuId> MenuFor(const kube::DeviceRequest& request, const kube::DeviceClass& device_class);
  // The volumes are in order of preference.
  MenuId MenuFor(const std::vector<std::shared_ptr<const kube::Volume>>& volumes);
  // Leaves out devices that no slice lists.
  [[nodiscard]] std::vector<Pick> PicksOf(const kube::Allocation& allocation) const;

  // No picks are 0.
  PicksId Intern(std::vector<Pick> picks);
  [[nodiscard]] const std::vector<Pick>& picks(PicksId id) const { return *picks_[id]; }

 private:
  void List(Menu& menu, Portion portion, const std::vector<kube::NodeSelector>& nodes, bool barred);

  const Site& site_;
  std::vector<Item> items_;
  std::size_t devices_ = 0;  // The first items.
  std::map<std::string, ItemId> item_ids_;
  std::deque<Menu> menus_;
  std::size_t entries_ = 0;
  std::map<kube::DeviceRequest, Result<MenuId>> device_menus_;
  std::map<std::vector<std::shared_ptr<const kube::Volume>>, MenuId> volume_menus_;
  std::map<std::vector<Pick>, PicksId> picks_ids_;
  std::vector<const std::vector<Pick>*> picks_;
};

}  // namespace unidle::live
