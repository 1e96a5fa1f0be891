#pragma once

#include <array>
#include <vector>

#include "placement/fleet.h"
#include "placement/mix.h"

namespace unidle::placement {

// What free GPU room is worth, given how much of each sort the fleet has and what the mix will ask of it. These are the
// dual prices of the linear programme that packs as much of the mix as it can into the free cards. An entropy term
// makes them unique, and lets them be found by scaling each item's price until its supply meets its demand.
class CardValues {
 public:
  // Starts from the last solution, which is close.
  void Solve(const Fleet& fleet, const std::vector<Shape>& shapes);
  // A node's free thousandths less their worth.
  [[nodiscard]] double LossOf(const Machine& machine) const;

 private:
  struct Item {
    std::size_t milli = 0;  // A share of one card, or several whole cards of one node.
    double demand = 0;
    double bonus = 0;   // What it is worth beyond its size, over the temperature.
    double factor = 1;  // exp(bonus)
    double used = 0;
  };
  // How many cards have each amount free, and how many nodes have each number of untouched cards.
  struct Supply {
    std::array<double, kWhole + 1> cards{};
    std::vector<double> nodes;
  };

  void TakeItems(const std::vector<Shape>& shapes);
  void Value();
  void Flow(Supply supply);
  void Adjust();

  std::vector<Item> shares_;  // Each ascending.
  std::vector<Item> wholes_;
  std::size_t step_ = kWhole;              // Divides every share.
  std::array<double, kWhole + 1> ways_{};  // To fill a card, each weighted by its bonuses and its leftover.
  std::array<double, kWhole + 1> card_loss_{};
  std::vector<double> node_loss_;  // By untouched cards.
};

}  // namespace unidle::placement
