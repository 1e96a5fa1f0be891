#include "formats/plan/config.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/escape.h"

namespace unidle::hub {
namespace {

constexpr double kLargestSize = 1e7;

}  // namespace

std::optional<double> Config::Default(std::string_view key) const {
  for (const std::string_view entry : SplitWords(defaults_)) {
    if (Cut(entry, '=').first == key) {
      return ParseNumber(Cut(entry, '=').second);
    }
  }
  return std::nullopt;
}

std::optional<double> Config::Whole(Words keys, double least) const {
  for (const std::string_view key : keys) {
    if (!object_[key].present()) {
      continue;
    }
    const std::optional<double> value = object_[key].Number();
    if (!value || *value < least || *value > kLargestSize || *value != std::floor(*value)) {
      Refuse(key, fmt::format("{} is {}; expected a whole number from {} to 10,000,000", key,
                              Quoted(object_[key].Text()), least));
      return 1;
    }
    return value;
  }
  // A null switches a feature off, where a missing key takes the default.
  const auto members = object_.Members();
  const bool is_null = std::ranges::any_of(members, [&](const auto& member) { return IsOneOf(member.first, keys); });
  return is_null ? std::nullopt : Default(*keys.begin());
}

double Config::Size(Words keys, std::optional<double> otherwise) const {
  const std::optional<double> value = Whole(keys, 1);
  if (!value && !otherwise) {
    Refuse(*keys.begin(), fmt::format("{} is missing", *keys.begin()));
  }
  return value.value_or(otherwise.value_or(1));
}

double Config::Count(Words keys, double otherwise) const { return Whole(keys, 0).value_or(otherwise); }

bool Config::Flag(std::string_view key, bool otherwise) const {
  if (object_[key].present()) {
    return object_[key].IsTrue() || object_[key].Number() == 1;
  }
  return Default(key).value_or(otherwise ? 1 : 0) != 0;
}

bool Config::AboveZero(Words keys) const {
  return std::ranges::any_of(
      keys, [&](std::string_view key) { return (object_[key].present() ? object_[key].Number() : Default(key)) > 0; });
}

void Config::Refuse(std::string_view key, std::string cause) const {
  if (!*fault_) {
    *fault_ = Fault{std::string(key), std::move(cause)};
  }
}

void AddAttention(Block& block, double hidden, bool bias, bool output_bias) {
  const double keys_and_values = block.kv_heads * (block.head_size + block.value_size);
  block.linears.push_back({hidden, block.heads * block.head_size + keys_and_values, Linear::Cut::kColumns, 3, bias});
  block.linears.push_back({block.heads * block.value_size, hidden, Linear::Cut::kRows, 1, output_bias});
}

void AddMlp(Block& block, double hidden, double width, bool bias) {
  const int parts = block.gated ? 2 : 1;
  block.mlp_width = width;
  block.linears.push_back({hidden, parts * width, Linear::Cut::kColumns, parts, bias});
  block.linears.push_back({width, hidden, Linear::Cut::kRows, 1, bias});
}

}  // namespace unidle::hub
