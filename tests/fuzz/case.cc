#include "case.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <stdexcept>

#include "base/file.h"
#include "base/text.h"

namespace unidle::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostFiles = 16;

// A name that cannot lead out of the case's folder.
bool IsPlain(std::string_view name) {
  return !name.empty() && name.size() < 250 && IsLetter(name[0]) && !name.contains("..") &&
         std::ranges::all_of(
             name, [](char c) { return IsLetter(c) || IsDigit(c) || std::string_view("._-/").contains(c); });
}

Case Parse(std::string_view text) {
  Case input{.whole = text};
  auto [head, rest] = Cut(text, '\n');
  const auto [name, arguments] = Cut(head, ' ');
  input.name = name;
  // No argument of a real command can hold a null character.
  for (const std::string_view word : SplitWords(Cut(arguments, '\0').first)) {
    input.arguments.emplace_back(word);
  }
  while (!rest.empty()) {
    const auto [line, after] = Cut(rest, '\n');
    const bool is_heading = line.size() > 6 && line.starts_with("-- ") && line.ends_with(" --");
    if (is_heading && input.files.size() < kMostFiles && IsPlain(line.substr(3, line.size() - 6))) {
      // The line break before a heading belongs to it, so that a file can end without one.
      if (!input.files.empty() && !input.files.back().content.empty()) {
        input.files.back().content.pop_back();
      }
      input.files.push_back({std::string(line.substr(3, line.size() - 6))});
    } else if (!input.files.empty()) {
      input.files.back().content += rest.substr(0, rest.size() - after.size());
    }
    rest = after;
  }
  return input;
}

class Inside {
 public:
  explicit Inside(const Case& input) {
    fs::current_path(folder_.path());
    for (const auto& [name, content] : input.files) {
      std::error_code ignored;
      fs::create_directories(fs::path(name).parent_path(), ignored);
      std::ofstream(name) << (name.ends_with(".sql") ? MakeDatabase(content) : content);
    }
  }
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
  ~Inside() {
    std::error_code ignored;
    fs::current_path(before_, ignored);
  }

 private:
  fs::path before_ = fs::current_path();
  TemporaryFolder folder_ = TemporaryFolder::Create().value();
};

}  // namespace

void Require(bool holds, std::string_view what) {
  if (!holds) {
    throw std::logic_error("not so: " + std::string(what));
  }
}

Outcome Run(std::string_view text) {
  struct Reader {
    bool (*read)(const Case&);
    bool needs_files;
  };
  static const std::map<std::string_view, Reader> kReaders = {
      {"bytes", {ReadBytes, false}},    {"cluster", {ReadCluster, false}},       {"http", {ReadHttp, false}},
      {"node", {ReadNode, true}},       {"record", {ReadRecord, true}},          {"settings", {ReadSettings, true}},
      {"replies", {ReadReplies, true}}, {"objects", {ReadObjectListing, false}}, {"squeue", {ReadSlurmQueue, false}},
      {"values", {ReadValues, false}}};
  const Case input = Parse(text);
  if (input.files.empty()) {
    return Outcome::kNoCase;
  }
  const auto reader = kReaders.find(input.name);
  std::optional<Inside> inside;
  if (reader == kReaders.end() || reader->second.needs_files) {
    inside.emplace(input);
  }
  if (reader == kReaders.end()) {
    return RunCommand(input);
  }
  return reader->second.read(input) ? Outcome::kRead : Outcome::kRefused;
}

}  // namespace unidle::fuzz
