#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "node/stage/crew.h"
#include "node/stage/entry.h"

// Reading, filling and removing trees of files.
namespace unidle::node::stage {

using Path = std::filesystem::path;

// "cannot VERB PATH: " and the text for errno.
std::unexpected<Error> Failure(std::string_view verb, const Path& path);

// These give nothing on failure, with errno set. The entry's path is left empty.
std::optional<Entry> Look(const Path& path, bool follow = false);
// Asks the server of a network file system, and not the kernel's cache.
std::optional<Entry> Look(const File& file);

// Sees each entry of a walk, on any thread, and may rewrite it. False leaves it out, with all below it.
using Visit = std::function<Result<bool>(Entry&)>;
// All that is below `root`. What vanishes meanwhile is left out. No link is followed unless `visit` turns it into a
// folder.
Result<Listing> Walk(const Path& root, const Crew& crew, const Visit& visit = {});
Result<std::vector<std::string>> Names(const Path& folder);

// Follows no link and enters no mount. It is no error if there is nothing.
Status RemoveTree(const Path& path);

// Whether `inner`, which need not exist, is `outer` or below it, by any spelling.
bool IsWithin(const Path& inner, const Path& outer);

// Copies a stretch to the same place in `to`, and returns how much of it there was.
Result<std::int64_t> CopyRange(const File& from, const Path& from_name, const File& to, const Path& to_name,
                               std::int64_t offset, std::int64_t length);
// For futimens and utimensat.
std::array<timespec, 2> TimesOf(const Entry& entry);

// An advisory lock on a folder, which ends with the last copy of its descriptor.
enum class Locking : std::uint8_t { kShared, kAlone, kAloneIfFree };
// False if it is not free.
Result<bool> Lock(const File& folder, const Path& name, Locking how);
// Not through a link.
File OpenFolder(const Path& path);

}  // namespace unidle::node::stage
