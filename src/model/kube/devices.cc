#include "model/kube/devices.h"

namespace unidle::kube {

std::optional<std::int64_t> Capacity::Consumed(std::optional<std::int64_t> asked) const {
  std::int64_t amount = asked.value_or(usual.value_or(value));
  if (asked && !valid.empty()) {
    const auto next = std::ranges::lower_bound(valid, amount);
    if (next == valid.end()) {
      return std::nullopt;
    }
    amount = *next;
  } else if (asked && least) {
    const std::int64_t unit = std::max<std::int64_t>(step.value_or(1), 1);
    amount = *least + (std::max<std::int64_t>(amount - *least, 0) + unit - 1) / unit * unit;
  }
  return amount <= std::min(value, most.value_or(value)) ? std::optional(amount) : std::nullopt;
}

std::string Qualified(std::string_view name, std::string_view driver) {
  return name.contains('/') ? std::string(name) : std::string(driver).append("/").append(name);
}

}  // namespace unidle::kube
