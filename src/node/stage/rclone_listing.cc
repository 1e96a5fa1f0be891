#include "node/stage/rclone_listing.h"

#include <fmt/core.h>

#include <set>

#include "base/escape.h"
#include "base/json.h"
#include "base/text.h"
#include "base/time_reader.h"
#include "node/stage/source.h"

namespace unidle::node::stage {
namespace {

Result<Entry> EntryOf(Json item) {
  Entry entry{.path = std::string(item["Path"].String())};
  if (entry.path.contains('\0') || entry.path.contains('\n') ||
      std::ranges::any_of(Split(entry.path + "/x", '/'), [](auto name) { return IsOneOf(name, {"", ".", ".."}); })) {
    return InputError(fmt::format("the object {} cannot be a file's name", Quoted(entry.path)));
  }
  if (item["IsDir"].IsTrue()) {
    entry.kind = Kind::kFolder;
    return entry;
  }
  const double size = item["Size"].Number().value_or(-1);
  const std::string_view stamp = item["ModTime"].String();
  if (size < 0 || size > 1e18) {
    return ExternalError(fmt::format("the store does not give the size of {}", Quoted(entry.path)));
  }
  entry.mode = 0444;
  entry.size = static_cast<std::int64_t>(size);
  const Duration modified = TimeReader().Parse(stamp).value_or(Time()).time_since_epoch();
  entry.modified_ns = std::chrono::nanoseconds(std::clamp<Duration>(modified, {}, std::chrono::years{200})).count();
  // Digits beyond the millisecond still tell two versions apart.
  const std::string_view digits = Cut(stamp, '.').second.substr(0, 9);
  std::string fraction(digits.substr(0, digits.find_first_not_of("0123456789")));
  fraction.resize(9, '0');
  entry.changed_ns = entry.modified_ns / kSecondNs * kSecondNs + ParseInteger(fraction).value_or(0);
  return entry;
}

}  // namespace

Result<Listing> ParseRcloneListing(std::string_view text, const std::vector<std::string>& excluded) {
  JsonParser parser;
  Listing listing;
  std::set<std::string> folders;
  // It prints an array with one item on each line.
  for (std::string_view line : Split(text, '\n')) {
    if (IsOneOf(Trim(line), {"", "[", "]"})) {
      continue;
    }
    const Result<Json> item = parser.Parse(line.substr(0, line.rfind('}') + 1));
    if (!item) {
      return ExternalError("rclone lsjson printed " + Quoted(line));
    }
    Entry entry = UNIDLE_TRY(EntryOf(*item));
    std::string step = entry.path;
    while (!step.empty() && !IsExcluded(step, excluded)) {
      step = ParentOf(step);
    }
    if (!step.empty()) {
      continue;
    }
    step = entry.kind == Kind::kFolder ? entry.path : ParentOf(entry.path);
    while (!step.empty() && folders.insert(step).second) {
      step = ParentOf(step);
    }
    if (entry.kind == Kind::kFile) {
      listing.push_back(std::move(entry));
    }
  }
  for (const std::string& folder : folders) {
    listing.push_back({.path = folder, .kind = Kind::kFolder});
  }
  std::ranges::sort(listing, {}, &Entry::path);
  if (const auto twice = std::ranges::adjacent_find(listing, {}, &Entry::path); twice != listing.end()) {
    return InputError(fmt::format("the store has two things named {}; exclude them", Quoted(twice->path)));
  }
  return listing;
}

}  // namespace unidle::node::stage
