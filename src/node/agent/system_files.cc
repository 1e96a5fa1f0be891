#include "node/agent/system_files.h"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/file.h"

namespace unidle::node::agent {
namespace {

std::vector<std::string> List(const std::string& folder, bool only_folders) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    if (entry->d_name[0] != '.' && (!only_folders || entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)) {
      names.emplace_back(entry->d_name);
    }
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

std::optional<std::string> ReadIfThere(const std::string& path) {
  Result<std::string> content = ReadWholeFile(path, std::size_t{16} << 20U);
  return content ? std::optional(std::move(*content)) : std::nullopt;
}

std::vector<std::string> EntriesOf(const std::string& folder) { return List(folder, false); }
std::vector<std::string> FoldersOf(const std::string& folder) { return List(folder, true); }
bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace unidle::node::agent
