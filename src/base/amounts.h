#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Numbers as people read them.
namespace unidle {

// 12,345 or 12.3 or 0.25: fewer decimals as the number grows.
std::string FormatAmount(double amount);
// 0%, <0.1%, 4.2% or 37%, of a ratio.
std::string FormatPercent(double ratio);
// $1,234 or 1,234 EUR.
std::string FormatMoney(double amount, std::string_view currency);
// "1 job" or "1,200 jobs".
std::string Counted(std::size_t count, std::string_view noun);

}  // namespace unidle
