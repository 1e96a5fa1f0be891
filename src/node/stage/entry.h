#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace unidle::node::stage {

enum class Kind : std::uint8_t { kFile, kFolder, kLink, kOther };

constexpr std::int64_t kSecondNs = 1'000'000'000;

// One name in a tree. Two equal entries of a source are taken to have the same content.
struct Entry {
  std::string path;  // Below the root. Any bytes.
  Kind kind = Kind::kFile;
  std::uint32_t mode = 0;
  std::int64_t size = 0;
  std::int64_t modified_ns = 0;
  std::int64_t changed_ns = 0;  // The inode's time, which no program can set back.
  std::int64_t born_ns = 0;     // 0 where it is not known.
  std::string target;           // Of a link.

  bool operator==(const Entry&) const = default;
};

// In order of path, so a folder comes before what it holds.
using Listing = std::vector<Entry>;

inline const Entry* Find(const Listing& listing, const std::string& path) {
  const auto found = std::ranges::lower_bound(listing, path, {}, &Entry::path);
  return found != listing.end() && found->path == path ? &*found : nullptr;
}

inline bool Contains(const Listing& listing, const Entry& entry) {
  const Entry* found = Find(listing, entry.path);
  return found != nullptr && *found == entry;
}

// Empty at the top.
inline std::string ParentOf(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "" : path.substr(0, slash);
}

inline std::string NameOf(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace unidle::node::stage
