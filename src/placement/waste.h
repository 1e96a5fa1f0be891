#pragma once

#include <vector>

#include "placement/card_values.h"

namespace unidle::placement {

// The GPU that a node can expect to be left with once arrivals from the mix have filled the fleet.
// docs/packing.md has the method.
class Waste {
 public:
  void Learn(const Fleet& fleet, const std::vector<Shape>& shapes);

  // In thousandths of a card.
  [[nodiscard]] double Of(const Machine& machine) const;
  // For each kind of node, the chance that a GPU taken there will be missed by a pod that can go nowhere else.
  [[nodiscard]] std::vector<double> Prices(const Fleet& fleet) const;

 private:
  // How much of a resource the pods want with each thousandth of GPU.
  class Appetite {
   public:
    Appetite() = default;
    Appetite(const std::vector<Shape>& shapes, std::int64_t Need::* resource);
    // The part of `gpu_milli` that `free` of the resource cannot feed, averaged over the pods' appetites.
    [[nodiscard]] double Unfed(double gpu_milli, std::int64_t free) const;

   private:
    std::vector<double> ratios_;        // Ascending.
    std::vector<double> weight_from_;   // Of the ratios from i on.
    std::vector<double> inverse_from_;  // The same, each divided by its ratio.
  };

  CardValues values_;
  Appetite cpus_;
  Appetite memory_;
  std::vector<std::pair<ReachId, double>> confined_;  // Each reach's share of the GPU demand.
};

}  // namespace unidle::placement
