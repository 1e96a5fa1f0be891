#include "cli/values.h"

#include <fmt/core.h>

#include "base/escape.h"
#include "base/input_limits.h"
#include "base/text.h"

namespace unidle::cli {

Result<int> WholeNumber(const char* flag, const std::string& text, int least, int most) {
  const auto number = ParseInteger(text);
  if (!number || *number < least || *number > most) {
    return InputError(fmt::format("{} {}: write a whole number from {} to {}", flag, Quoted(text), least, most));
  }
  return static_cast<int>(*number);
}

std::vector<Option> PriceFlags::Options(const char* group) {
  return {{"--price", &prices, "[MODEL=]PRICE", "For a GPU-hour, such as 2.50 or h100=3.10,a100=1.80", group, true},
          {"--currency", &currency, "CODE", "Of --price (USD)", group, true}};
}

std::vector<Option> SiteFlags::Options() {
  constexpr const char* kGroup = "Capacity and money";
  std::vector<Option> options = {
      {"--gpus", &gpus, "N", "Capacity as a count of GPUs, where there is no node list", kGroup},
      {"--nodes", &nodes, "COUNTxGPUS", "Capacity as nodes, such as 90x8 or 4x8,10x2", kGroup},
  };
  std::ranges::move(money.Options(kGroup), std::back_inserter(options));
  return options;
}

Result<StatedCapacity> SiteFlags::Capacity() const {
  StatedCapacity capacity;
  if (!gpus.empty() && !nodes.empty()) {
    return InputError("--gpus and --nodes both give the capacity; choose one");
  }
  if (!nodes.empty()) {
    capacity.node_sizes = UNIDLE_TRY(ParseNodeSizes(nodes));
  }
  if (gpus.empty()) {
    return capacity;
  }
  capacity.gpus = ParseNumber(gpus);
  if (capacity.gpus < 0.001 || capacity.gpus > 10 * limits::kGpusPerRecord) {
    return InputError("--gpus " + Quoted(gpus) + ": write a number above 0");
  }
  return capacity;
}

Result<PriceList> PriceFlags::Prices() const { return PriceList::Parse(prices, currency.empty() ? "USD" : currency); }

}  // namespace unidle::cli
