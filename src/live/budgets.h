#pragma once

#include "live/books.h"

namespace unidle::live {

// What the disruption budgets allow, beyond the evictions that are decided and that they do not show yet. It holds for
// one moment.
class Budgets {
 public:
  explicit Budgets(const Books& books) : books_(books) {}

  bool Cover(const Tenant& tenant) { return !Covering(tenant).empty(); }
  bool Allow(const std::vector<const Tenant*>& evicted);

 private:
  const std::vector<const kube::Budget*>& Covering(const Tenant& tenant);

  const Books& books_;
  std::unordered_map<const Tenant*, std::vector<const kube::Budget*>> covering_;
};

}  // namespace unidle::live
