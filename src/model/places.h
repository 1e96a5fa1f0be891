#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/offer.h"

namespace unidle {

// The country of a provider's region, such as "gb" for "eu-west-2"; empty where that is not certain.
std::string CountryOf(std::string_view region);

// Where an offer may be.
class Places {
 public:
  // Each word is a group such as "eu", a country's code, or a provider's region.
  explicit Places(std::vector<std::string> words) : words_(std::move(words)) {}

  [[nodiscard]] bool Allows(const Offer& offer) const;
  [[nodiscard]] const std::vector<std::string>& words() const { return words_; }
  static bool IsGroupOrCountry(std::string_view word);

 private:
  std::vector<std::string> words_;
};

}  // namespace unidle
