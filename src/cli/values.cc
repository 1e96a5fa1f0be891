#include "cli/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/byte_size.h"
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

Result<std::optional<double>> Large(const char* flag, const std::string& text, double unit) {
  if (text.empty()) {
    return std::nullopt;
  }
  constexpr std::string_view kPrefixes = "kmgtp";
  const std::size_t prefix = kPrefixes.find(ToLower(text.back()) == 'b' ? 'g' : ToLower(text.back()));
  const bool has_prefix = prefix != std::string_view::npos;
  const auto number = ParseNumber(std::string_view(text).substr(0, text.size() - (has_prefix ? 1 : 0)));
  if (!(number > 0) || number > 1e24 || (has_prefix && unit != 1)) {
    return InputError(fmt::format("{} {}: write a number above 0{}", flag, Quoted(text),
                                  unit == 1 ? ", such as 4096, 512k, 7B or 2.5e15" : ""));
  }
  return *number * unit * (has_prefix ? std::pow(1000.0, static_cast<double>(prefix + 1)) : 1);
}

Result<std::optional<int>> WholeIfGiven(const char* flag, const std::string& text, int least, int most) {
  return text.empty() ? std::nullopt : std::optional(UNIDLE_TRY(WholeNumber(flag, text, least, most)));
}

Result<std::optional<double>> SecondsIfGiven(const char* flag, const std::string& text) {
  const auto number = ParseWithSuffix(text);
  const auto duration = ParseDuration(text);
  const double seconds =
      number && number->second == "ms" ? number->first / 1e3 : Seconds(duration.value_or(Duration{}));
  if (!text.empty() && seconds <= 0) {
    return InputError(
        fmt::format("{} {}: write a duration with its unit, such as 50ms, 90s, 48h or 7d", flag, Quoted(text)));
  }
  return text.empty() ? std::nullopt : std::optional(seconds);
}

Result<std::optional<double>> BytesIfGiven(const char* flag, const std::string& text) {
  if (text.empty() || text == "0") {
    return text.empty() ? std::nullopt : std::optional(0.0);
  }
  const std::optional<double> bytes = ParseBytes(text);
  if (!bytes) {
    return InputError(fmt::format("{} {}: write a size with its unit, such as 500GB or 64GiB", flag, Quoted(text)));
  }
  return bytes;
}

Result<std::size_t> OneOf(const char* flag, const std::string& text, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, Squash(text), Squash);
  if (found == names.end()) {
    return InputError(
        fmt::format("{} {}: choose from {}", flag, Quoted(text), Join({names.begin(), names.end()}, ", ")));
  }
  return static_cast<std::size_t>(found - names.begin());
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
