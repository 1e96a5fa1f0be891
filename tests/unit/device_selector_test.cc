#include <gtest/gtest.h>

#include <string>

#include "live/cel.h"

namespace unidle::live {
namespace {

constexpr std::int64_t kGib = std::int64_t{1000} << 30U;

// "A." stands for the device's attributes, and "C." for its capacities.
Result<DeviceSelector> Parse(const std::string& text) {
  std::string full;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_short = text.substr(i, 2) == "A." || text.substr(i, 2) == "C.";
    full += is_short ? std::string(text[i] == 'A' ? "device.attributes" : "device.capacity") + "['d.io']"
                     : text.substr(i, 1);
  }
  return DeviceSelector::Parse(full);
}

bool Matches(const std::string& text) {
  const kube::Device device{.attributes = {{"d.io/capability", kube::Version{"9.0.0"}},
                                           {"d.io/index", std::int64_t{3}},
                                           {"d.io/name", std::string("Big H100")},
                                           {"d.io/spare", false}},
                            .capacities = {{"d.io/memory", {.value = 80 * kGib}}}};
  return Parse(text).value().Matches("d.io", device);
}

TEST(DeviceSelector, EvaluatesEachKindOfValue) {
  for (const char* text :
       {"device.driver == \"d.io\"", "A.index >= 3 && A.index < 4 && A.index != -3", "A.index in [1, 3]", "!A.spare",
        "A.name.lowerAscii().contains('h100')", "A.name.startsWith('Big') && A.name.endsWith('00')",
        "C.memory.compareTo(quantity('80Gi')) == 0", "C.memory.isGreaterThan(quantity('85G'))",
        "A.capability.isLessThan(semver('10.0.0'))", "A.capability.isGreaterThan(semver('9.0.0-rc.1'))",
        "device.attributes['d.io']['index'] == 3", "true || false && false", "!device.allowMultipleAllocations"}) {
    EXPECT_TRUE(Matches(text)) << text;
    EXPECT_FALSE(Matches(std::string("!(") + text + ")")) << text;
  }
}

TEST(DeviceSelector, AMissingAttributeMatchesNothingUnlessTheRestSettlesIt) {
  for (const char* text :
       {"A.other == 1", "A.other != 1", "!(A.other == 1)", "A.other == 1 && true", "A.name < 3", "A.index"}) {
    EXPECT_FALSE(Matches(text)) << text;
  }
  EXPECT_TRUE(Matches("A.other == 1 || true"));
  EXPECT_TRUE(Matches("!(A.other == 1 && false)"));
}

TEST(DeviceSelector, NamesWhatItDoesNotUnderstand) {
  for (const auto& [text, named] : {std::pair<std::string, std::string>("A.name.matches('H1.*')", "matches"),
                                    {"has(A.name)", "has"},
                                    {"A.index + 1 == 4", "+"},
                                    {"A.spare ? true : false", "?"},
                                    {"A.name == 'a\\nb'", "a\\n"},
                                    {"A.index in [1,", "ends early"},
                                    {std::string(100'000, '('), "nesting"},
                                    {std::string(100'000, '!'), "nesting"}}) {
    const Result<DeviceSelector> selector = Parse(text);
    ASSERT_FALSE(selector) << text;
    EXPECT_TRUE(selector.error().message.contains(named)) << selector.error().message;
  }
}

}  // namespace
}  // namespace unidle::live
