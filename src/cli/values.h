#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/command.h"
#include "formats/assemble.h"
#include "model/price.h"

// Flags and kinds of value that several commands take.
namespace unidle::cli {

Result<int> WholeNumber(const char* flag, const std::string& text, int least, int most);

// These give nothing for an empty text.
Result<std::optional<int>> WholeIfGiven(const char* flag, const std::string& text, int least, int most);
// "7e9", "7B" or "512k", times `unit`.
Result<std::optional<double>> Large(const char* flag, const std::string& text, double unit = 1);
Result<std::optional<double>> SecondsIfGiven(const char* flag, const std::string& text);
// "500GB" is decimal; "64G" and "64GiB" are binary.
Result<std::optional<double>> BytesIfGiven(const char* flag, const std::string& text);

// The index of a name.
Result<std::size_t> OneOf(const char* flag, const std::string& text, std::span<const std::string_view> names);

struct PriceFlags {
  std::vector<std::string> prices;
  std::string currency;

  std::vector<Option> Options(const char* group);
  [[nodiscard]] Result<PriceList> Prices() const;
};

struct SiteFlags {
  PriceFlags money;
  std::string gpus;
  std::string nodes;

  std::vector<Option> Options();
  [[nodiscard]] Result<StatedCapacity> Capacity() const;
};

}  // namespace unidle::cli
