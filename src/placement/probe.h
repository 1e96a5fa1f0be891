#pragma once

#include <vector>

#include "placement/fleet.h"

namespace unidle::placement {

// Asks whether a need would fit one node if some seats there were given up, and leaves the fleet as it was.
class Probe {
 public:
  // `scratch` is any machine, lent for its memory.
  Probe(const Fleet& fleet, std::uint32_t node, const Need& need, Machine& scratch)
      : conditions_(need.terms == 0 ? nullptr : fleet.conditions()), node_(node), need_(need), machine_(scratch) {
    machine_ = fleet[node];
  }
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe();

  [[nodiscard]] bool Fits() const { return Fits(need_); }
  // For another need with terms, where the probe's own has some.
  [[nodiscard]] bool Fits(const Need& need) const {
    return machine_.Fits(need) && (conditions_ == nullptr || conditions_->Allow(node_, need));
  }
  // The seat must outlive the probe.
  void Give(const Seat& seat);
  void TakeBack(const Seat& seat);
  // Seats one more of the need, which fits.
  void Fill();

 private:
  Conditions* conditions_;
  std::uint32_t node_;
  const Need& need_;
  Machine& machine_;
  std::vector<const Seat*> given_;
  std::vector<Seat> filled_;
};

}  // namespace unidle::placement
