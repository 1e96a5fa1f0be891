#pragma once

#include <map>
#include <vector>

#include "placement/need.h"

namespace unidle::placement {

struct Shape {
  Need need;
  double weight = 0;  // Its share of all pods.
};

// How often each need has been seen.
class Mix {
 public:
  void Add(Need need) {
    need.terms = 0;
    counts_[need] += 1;
  }
  // Halves what was seen so far, so that the mix follows a workload that changes.
  void Fade();

  // Commonest first, until they cover this share of the pods. Needs that differ only in memory are one shape, which
  // has their mean.
  [[nodiscard]] std::vector<Shape> Commonest(double coverage) const;

 private:
  std::map<Need, double> counts_;
};

}  // namespace unidle::placement
