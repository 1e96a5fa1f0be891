#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "formats/assemble.h"
#include "model/price.h"

// Flags and kinds of value that several commands take.
namespace unidle::cli {

Result<int> WholeNumber(const char* flag, const std::string& text, int least, int most);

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
