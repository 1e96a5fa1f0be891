#include "base/json_taming.h"

#include <gtest/gtest.h>

#include <string>

namespace unidle {
namespace {

TEST(ParseTamed, LosesOnlyTheValueThatCannotBeRead) {
  for (const std::string& value :
       {std::string("100000000000000000000"), std::string("1e999"), std::string(R"("\ud800")"),
        std::string(5000, '[') + R"("]")" + std::string(5000, ']')}) {
    const std::string text = R"({"before":"a\"[\u00e9","odd":)" + value + R"(,"after":-12345.5})";
    JsonParser parser;
    ASSERT_FALSE(parser.Parse(text));
    const Json read = ParseTamed(parser, text).value();
    EXPECT_EQ(read["before"].String(), "a\"[\u00e9");
    EXPECT_TRUE(read["odd"].Source().contains(kTamedValue));
    EXPECT_EQ(read["after"].Number(), -12345.5);
  }
}

TEST(ParseTamed, StillRefusesWhatIsNoJson) {
  JsonParser parser;
  for (const char* text : {"", R"({"a":)", R"({"a":"b\)", "<html>"}) {
    EXPECT_FALSE(ParseTamed(parser, text)) << text;
  }
}

}  // namespace
}  // namespace unidle
