#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ledger/ledger.h"

namespace unidle {

// The model, and so the price, of the GPUs on a node or in a run.
class Pricing {
 public:
  struct Rate {
    Name model = Name::kNone;
    double per_gpu_hour = 0;
  };

  Pricing(const History& history, const PriceList& prices);

  Rate OfNode(std::uint32_t node);
  // The node's model where it is known, then the run's, then that of the cluster if it has only one.
  Rate OfRun(const Run& run, std::uint32_t node);
  // For capacity with no nodes: the mean over the GPU-hours that runs held.
  Rate OfPool(const Tally& allocated);

  [[nodiscard]] std::vector<PriceUsed> Used() const;

 private:
  Rate OfModel(Name model);

  const History& history_;
  const PriceList& prices_;
  std::map<Name, Price> used_;
  std::vector<std::optional<Rate>> of_node_;
  std::optional<Rate> of_cluster_;
};

}  // namespace unidle
