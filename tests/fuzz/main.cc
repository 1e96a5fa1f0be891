// libFuzzer's entry points.

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>

#include "base/text.h"
#include "case.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace unidle::fuzz {
namespace {

constexpr auto kEdges = std::to_array<std::string_view>({"0",
                                                         "1",
                                                         "-1",
                                                         "2",
                                                         "0.5",
                                                         "7",
                                                         "1e-9",
                                                         "5e-324",
                                                         "255",
                                                         "65536",
                                                         "999999",
                                                         "1e9",
                                                         "2147483647",
                                                         "4294967296",
                                                         "99999999999",
                                                         "253402300799",
                                                         "1e15",
                                                         "9223372036854775807",
                                                         "-9223372036854775808",
                                                         "1e19",
                                                         "1e308",
                                                         "-1e308",
                                                         "",
                                                         "null",
                                                         "true",
                                                         "[]",
                                                         "{}",
                                                         "<fuzz>",
                                                         "\x1b",
                                                         "\\u001b",
                                                         "\xff"});

struct Stretch {
  std::size_t at = 0;
  std::size_t size = 0;
};

// The first run of such characters at or after a random place.
Stretch Pick(const std::string& text, bool (*belongs)(char), std::minstd_rand& random) {
  auto begin = std::find_if(text.begin() + static_cast<std::ptrdiff_t>(random() % text.size()), text.end(), belongs);
  const auto end = std::find_if_not(begin, text.end(), belongs);
  while (begin != text.begin() && belongs(begin[-1])) {
    --begin;
  }
  return {static_cast<std::size_t>(begin - text.begin()), static_cast<std::size_t>(end - begin)};
}

// Changes a whole number, word or line, so that the file keeps its shape and the change gets past the syntax.
void Mutate(std::string& text, std::minstd_rand& random) {
  const auto is_number = [](char c) { return IsDigit(c); };
  const auto is_word = [](char c) { return IsLetter(c) || IsDigit(c) || c == '_' || c == '-' || c == '.'; };
  const auto is_line = [](char c) { return c != '\n'; };
  const auto kind = random() % 8;
  bool (*belongs)(char) = kind < 4 ? +is_number : +is_word;
  belongs = kind < 6 ? belongs : +is_line;
  const Stretch target = Pick(text, belongs, random);
  const Stretch other = Pick(text, belongs, random);
  std::string replacement = text.substr(other.at, other.size);
  if (kind < 3 || kind == 4) {
    replacement = kEdges[random() % kEdges.size()];
  } else if (kind == 6) {
    replacement += "\n" + text.substr(target.at, target.size);
  }
  text.replace(target.at, target.size, replacement);
}

}  // namespace
}  // namespace unidle::fuzz

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  if (size == 0 || random() % 3 == 0) {
    return LLVMFuzzerMutate(data, size, most);
  }
  std::string text(data, data + size);
  unidle::fuzz::Mutate(text, random);
  return text.copy(reinterpret_cast<char*>(data), most);
}

// libFuzzer does not keep an input for which this returns -1.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using unidle::fuzz::Outcome;
  return unidle::fuzz::Run({reinterpret_cast<const char*>(data), size}) == Outcome::kNoCase ? -1 : 0;
}
