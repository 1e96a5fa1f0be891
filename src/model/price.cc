#include "model/price.h"

#include <algorithm>

#include "base/escape.h"
#include "base/text.h"
#include "model/gpu.h"

namespace unidle {
namespace {

// An A10G is no "a10".
bool IsPricedAs(std::string_view name, std::string_view model) {
  const GpuSpec* named = FindGpuSpec(name);
  return NamesModel(name, model) && (named == nullptr || named == FindGpuSpec(model));
}

}  // namespace

Result<PriceList> PriceList::Parse(const std::vector<std::string>& entries, std::string currency) {
  PriceList list;
  for (const std::string& entry : entries) {
    for (const std::string_view part : Split(entry, ',')) {
      const auto [model, amount] = part.contains('=') ? Cut(part, '=') : std::pair(std::string_view(), part);
      const auto price = ParseNumber(Trim(amount).starts_with('$') ? Trim(amount).substr(1) : Trim(amount));
      // A second plain price is a decimal comma, as in "2,50" or "a100=2,50".
      const bool decimal_comma =
          model.empty() && AllDigits(amount) && part.data() != entry.data() && (list.plain_ || amount.size() > 1);
      if (!price || *price < 0 || *price > 1e9 || decimal_comma) {
        return InputError("--price " + Quoted(entry) +
                          ": write a price per GPU-hour, such as 2.50 or h100=3.10,a100=1.80");
      }
      if (model.empty()) {
        list.plain_ = price;
      } else {
        list.by_model_.emplace_back(Trim(model), *price);
      }
    }
  }
  std::ranges::stable_sort(list.by_model_, std::greater(), [](const auto& entry) { return entry.first.size(); });
  if (currency.size() != 3 || !std::ranges::all_of(currency, [](char c) { return c >= 'A' && c <= 'Z'; })) {
    return InputError("--currency " + Quoted(currency) + ": write a three-letter code, such as EUR");
  }
  if (currency != "USD" && !list.plain_) {
    return InputError(
        "--currency needs a plain --price for every model, such as --price 2.30, since the bundled prices are in USD");
  }
  list.currency_ = std::move(currency);
  return list;
}

Price PriceList::For(std::string_view model) const {
  constexpr double kUnknownModelUsd = 2.0;
  for (const auto& [name, price] : by_model_) {
    if (IsPricedAs(name, model)) {
      return {price, false};
    }
  }
  if (plain_) {
    return {*plain_, false};
  }
  const GpuSpec* spec = FindGpuSpec(model);
  return {spec == nullptr ? kUnknownModelUsd : spec->usd_per_hour, true};
}

Price PriceList::For(const GpuModel& gpu, std::string_view called) const {
  for (const auto& [name, price] : by_model_) {
    const GpuModel* named = MatchGpu(name, BundledGpus()).model;
    const bool is_other_family = named != nullptr && named->family != gpu.family;
    if (!is_other_family &&
        (NamesModel(name, called) || NamesModel(name, gpu.name) || (named != nullptr && named->name == gpu.name))) {
      return {price, false};
    }
  }
  return {plain_.value_or(gpu.usd_per_hour), !plain_};
}

std::vector<std::string> PriceList::Unmatched(const std::vector<std::string>& models) const {
  std::vector<std::string> unmatched;
  for (const auto& entry : by_model_) {
    if (std::ranges::none_of(models, [&](const std::string& model) { return IsPricedAs(entry.first, model); })) {
      unmatched.push_back(entry.first);
    }
  }
  return unmatched;
}

}  // namespace unidle
