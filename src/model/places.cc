#include "model/places.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace unidle {
namespace {

using Entry = std::pair<std::string_view, std::string_view>;

constexpr std::string_view kEu = "at be bg cy cz de dk ee es fi fr gr hr hu ie it lt lu lv mt nl pl pt ro se si sk";
constexpr auto kGroups = std::to_array<Entry>({
    {"eu", ""},
    {"eea", "is li no"},
    {"europe", "is li no ch gb rs ua"},
    {"north-america", "us ca mx"},
    {"asia", "jp kr sg in tw hk cn id my th vn"},
    {"middle-east", "il ae sa qa bh"},
    {"oceania", "au nz"},
    {"south-america", "br cl co ar"},
    {"africa", "za"},
});

// A prefix such as "eu-" does not tell the country: London, Zurich, Iceland and Serbia all have one. So the numbered
// regions of AWS, Google Cloud and Nebius are listed, as are the names of Azure's and Lambda's that hold no place.
constexpr auto kRegions = std::to_array<Entry>({
    {"ie", "eu-west-1 northeurope"},
    {"gb", "eu-west-2 europe-west2 uksouth ukwest"},
    {"fr", "eu-west-3 europe-west9 eu-west1"},
    {"de", "eu-central-1 europe-west3 europe-west10 europe-central-1"},
    {"ch", "eu-central-2 europe-west6"},
    {"se", "eu-north-1 europe-north2"},
    {"it", "eu-south-1 europe-west8 europe-west12"},
    {"es", "eu-south-2 europe-southwest1"},
    {"be", "europe-west1"},
    {"nl", "europe-west4 westeurope"},
    {"fi", "europe-north1 eu-north1"},
    {"is", "eu-north2"},
    {"pl", "europe-central2"},
    {"il", "me-west1 me-west-1"},
    {"us", "eastus eastus2 westus westus2 westus3 centralus northcentralus southcentralus westcentralus"},
    {"ca", "northamerica-northeast1 northamerica-northeast2"},
    {"jp", "ap-northeast-1 ap-northeast-3 asia-northeast1 asia-northeast2 asia-northeast-1 asia-northeast-2"},
    {"kr", "ap-northeast-2 asia-northeast3"},
    {"sg", "ap-southeast-1 asia-southeast1 southeastasia"},
    {"au", "ap-southeast-2 ap-southeast-4"},
    {"in", "ap-south-1 ap-south-2 asia-south1 asia-south2 asia-south-1 centralindia southindia westindia"},
    {"tw", "asia-east1"},
    {"hk", "ap-east-1 asia-east2 eastasia"},
    {"br", "sa-east-1 southamerica-east1"},
    {"za", "af-south-1 africa-south1"},
});

// Words that name a country, or a city in it.
constexpr auto kPlaces = std::to_array<Entry>({
    {"fi", "fin finland helsinki"},
    {"is", "ice iceland"},
    {"no", "norway oslo"},
    {"se", "sweden stockholm"},
    {"nl", "netherlands amsterdam"},
    {"de", "germany frankfurt"},
    {"fr", "france paris marseille"},
    {"gb", "uk london cardiff"},
    {"ch", "switzerland zurich"},
    {"it", "italy milan"},
    {"es", "spain madrid"},
    {"pl", "poland warsaw"},
    {"rs", "serbia jovanovac"},
    {"ie", "ireland"},
    {"dk", "denmark"},
    {"at", "austria"},
    {"be", "belgium"},
    {"us", "usa"},
    {"ca", "canada toronto montreal"},
    {"jp", "japan tokyo osaka"},
    {"kr", "korea seoul"},
    {"sg", "singapore"},
    {"in", "india mumbai"},
    {"au", "australia sydney melbourne"},
    {"br", "brazil saopaulo"},
    {"il", "israel jerusalem"},
    {"ae", "dubai"},
    {"sa", "jeddah riyadh"},
});

bool Lists(std::string_view words, std::string_view word) { return std::ranges::count(SplitWords(words), word) > 0; }

bool IsCountry(std::string_view code) {
  return Lists(kEu, code) ||
         std::ranges::any_of(kGroups, [&](const Entry& group) { return Lists(group.second, code); });
}

std::vector<std::string> WordsOf(std::string_view lower) {
  std::vector<std::string> words(1);
  for (const char c : lower) {
    if (IsLetter(c)) {
      words.back() += c;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

}  // namespace

std::string CountryOf(std::string_view region) {
  const std::string lower = Lower(Trim(region));
  // A zone adds a letter to its region.
  const std::string_view zoned = std::string_view(lower).substr(0, lower.find_last_of("0123456789") + 1);
  for (const auto& [country, regions] : kRegions) {
    if (Lists(regions, lower) || (Lists(regions, zoned) && lower.size() <= zoned.size() + 2)) {
      return std::string(country);
    }
  }
  const std::vector<std::string> words = WordsOf(lower);
  // Vast writes "Poland, PL, EU", with a continent last. In "Wilmington, DE, US" the middle is a state.
  const std::vector<std::string_view> parts = Split(lower, ',');
  if (parts.size() > 1) {
    const std::string_view code = Trim(parts[1]);
    const bool is_certain =
        parts.size() == 2 ? !Lists("ca de il in co id mt nl sk ar sa", code) : Lists("eu na as oc af", Trim(parts[2]));
    return IsCountry(code) && is_certain ? std::string(code) : "";
  }
  // These codes are also points of the compass, as in "se-asia-1" and "sa-east-1".
  if (IsCountry(words[0]) && words[0] != "sa" && !ContainsAny(lower, {"asia", "america", "africa"})) {
    return words[0];
  }
  for (const auto& [country, names] : kPlaces) {
    for (const std::string_view name : SplitWords(names)) {
      // Azure runs its words together, as in "swedencentral".
      const bool is_prefix = name.size() > 4 && words[0].starts_with(name) &&
                             IsOneOf(words[0].substr(name.size()),
                                     {"central", "east", "west", "north", "south", "westcentral", "southeast"});
      if (is_prefix || words[0] == name || (words.size() > 1 && words[0].size() <= 2 && words[1] == name)) {
        return std::string(country);
      }
    }
  }
  return words.size() > 1 && IsOneOf(words[0], {"eu", "eur", "oc", "ap"}) && IsCountry(words[1]) ? words[1] : "";
}

bool Places::IsGroupOrCountry(std::string_view word) {
  return std::ranges::count(kGroups, Lower(word), &Entry::first) > 0 || (word.size() == 2 && !CountryOf(word).empty());
}

bool Places::Allows(const Offer& offer) const {
  return words_.empty() || std::ranges::any_of(words_, [&](const std::string& word) {
           const std::string lower = Lower(word);
           if (const auto* group = std::ranges::find(kGroups, lower, &Entry::first); group != kGroups.end()) {
             return Lists(group->second, offer.country) || (lower.starts_with('e') && Lists(kEu, offer.country));
           }
           return IsGroupOrCountry(word) ? CountryOf(word) == offer.country : lower == Lower(offer.region);
         });
}

}  // namespace unidle
