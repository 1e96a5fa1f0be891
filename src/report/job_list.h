#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "advice/audit.h"

namespace unidle {

struct JobListOptions {
  enum class Order : std::uint8_t { kAllocated, kIdle, kStart };

  Order order = Order::kAllocated;
  std::size_t offset = 0;
  std::size_t limit = 100;
};

// A page of the selected runs that held GPUs in the window, largest or latest first.
std::string JobListJson(const Audit& audit, const JobListOptions& options);

}  // namespace unidle
