#pragma once

#include "live/stock.h"

namespace unidle::live {

// How much of a stock is taken.
class Shelf {
 public:
  Shelf(const Site& site, const Stock& stock) : site_(site), stock_(stock) {}

  void Change(const std::vector<Pick>& picks, int sign);
  [[nodiscard]] bool AreFree(const std::vector<Pick>& picks);
  // Fills `picks` for all the wants, or returns the one that the node cannot meet. The want with fewest choices goes
  // first.
  std::optional<std::size_t> Choose(NodeId node, const std::vector<Want>& wants, std::vector<Pick>& picks);
  // The share of a device that the portion would leave, by its scarcest capacity. A device that cannot be shared counts
  // as all left, so that it is taken last.
  [[nodiscard]] double Leftover(const Portion& portion) const;

 private:
  struct Use {
    int owners = 0;
    int sharers = 0;
    std::vector<std::int64_t> consumed;
  };

  void Change(const Portion& portion, int sign);
  [[nodiscard]] bool IsFree(const Portion& portion) const;
  [[nodiscard]] std::vector<std::uint32_t> Choices(NodeId node, const Want& want) const;
  bool Meet(NodeId node, const std::vector<Want>& wants, std::size_t index, std::vector<std::uint32_t> choices,
            std::vector<Pick>& picks);

  const Site& site_;
  const Stock& stock_;
  std::vector<Use> uses_;  // By item.
};

}  // namespace unidle::live
