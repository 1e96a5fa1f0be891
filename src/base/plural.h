#pragma once

#include <string>
#include <string_view>

#include "base/amounts.h"

namespace unidle {

// Counted, for any amount and any noun: "0.5 GPU-hours", "1 sample" or "2 batches".
inline std::string Plural(double amount, std::string_view noun) {
  const std::string number = FormatAmount(amount);
  return number + " " + std::string(noun) + (number == "1" ? "" : (noun.ends_with("ch") ? "es" : "s"));
}

}  // namespace unidle
