#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "model/gpu_models.h"

namespace unidle {

struct Price {
  double per_gpu_hour = 0;
  bool assumed = false;  // From the bundled list, not from the user.
};

class PriceList {
 public:
  // Each entry is "2.50" or "h100=3.10", or several of them joined by commas.
  static Result<PriceList> Parse(const std::vector<std::string>& entries, std::string currency);

  // The user's price with the longest matching model name, else their plain price, else the bundled one.
  [[nodiscard]] Price For(std::string_view model) const;
  // The same for one model of the GPU table, whose own bundled price counts.
  [[nodiscard]] Price For(const GpuModel& gpu, std::string_view called) const;
  [[nodiscard]] const std::string& currency() const { return currency_; }
  // The priced model names that match none of `models`, which are probably misspelt.
  [[nodiscard]] std::vector<std::string> Unmatched(const std::vector<std::string>& models) const;

 private:
  std::optional<double> plain_;
  std::vector<std::pair<std::string, double>> by_model_;
  std::string currency_ = "USD";
};

}  // namespace unidle
