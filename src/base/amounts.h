#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Numbers as people read them.
namespace unidle {

constexpr double kMebibyte = 1024.0 * 1024;
constexpr double kGibibyte = 1024.0 * 1024 * 1024;

// 12,345 or 12.3 or 0.25: fewer decimals as the number grows.
std::string FormatAmount(double amount);
// 0%, <0.1%, 4.2% or 37%, of a ratio.
std::string FormatPercent(double ratio);
// $1,234 or 1,234 EUR.
std::string FormatMoney(double amount, std::string_view currency);
// 5.6 us, 175 ms, 4.2 s, 12 min or 3.5 h.
std::string FormatSeconds(double seconds);
// 512 B or 1.5 GiB.
std::string FormatBytes(double bytes);
// "1 job" or "1,200 jobs".
std::string Counted(std::size_t count, std::string_view noun);

}  // namespace unidle
