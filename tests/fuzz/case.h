#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"

// What the fuzzer mutates. Its first line is a command of unidle's, or the name of a reader below, with arguments. Then
// come files, each after a line "-- NAME --". They are written to an empty folder, in which the case runs.
namespace unidle::fuzz {

constexpr Time kNewYear{std::chrono::seconds{1'767'225'600}};

struct Case {
  struct File {
    std::string name;
    std::string content;
  };

  std::string name;
  std::vector<std::string> arguments;
  std::vector<File> files;
  std::string_view whole;

  // Empty where there is no such file.
  [[nodiscard]] std::string Content(std::size_t index) const {
    return index < files.size() ? files[index].content : "";
  }
};

enum class Outcome : std::uint8_t { kNoCase, kRefused, kRead };

// Throws, or crashes, where the code under test is at fault.
Outcome Run(std::string_view text);

void Require(bool holds, std::string_view what);

// Each of these says whether the input was read rather than refused.
Outcome RunCommand(const Case& input);
bool ReadCluster(const Case& input);
bool ReadSlurmQueue(const Case& input);
bool ReadReplies(const Case& input);
bool ReadObjectListing(const Case& input);
bool ReadHttp(const Case& input);
bool ReadBytes(const Case& input);
bool ReadValues(const Case& input);
bool ReadRecord(const Case& input);
bool ReadNode(const Case& input);
bool ReadSettings(const Case& input);

// The bytes of the SQLite file that these statements make, one to a line. Those that fail are passed over.
std::string MakeDatabase(std::string_view statements);

}  // namespace unidle::fuzz
