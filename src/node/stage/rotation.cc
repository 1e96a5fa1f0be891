#include "node/stage/rotation.h"

#include <algorithm>

namespace unidle::node::stage {
namespace {

using namespace std::chrono_literals;

// Deletions this close together are of one checkpoint, whatever is written meanwhile.
constexpr auto kOneSweep = 1s;

// What counts as one checkpoint.
struct Group {
  std::vector<Entry> entries;
  std::int64_t bytes = 0;
  std::int64_t newest_ns = 0;
  std::int64_t last_save = 0;
  Rotation::Clock::time_point missed_at;
};

// A file of the same save may be newer, but it is the rest of the checkpoint and no replacement.
bool IsReplaced(const Group& group, const std::vector<SafeFile>& kept) {
  std::int64_t later_bytes = 0;
  for (const SafeFile& file : kept) {
    later_bytes += file.save > group.last_save && file.entry.modified_ns > group.newest_ns ? file.entry.size : 0;
  }
  return later_bytes > 0 && later_bytes >= group.bytes - group.bytes / 10;
}

}  // namespace

// However slowly the files go, and however seldom we look, a sweep lasts until the job writes something new.
void Rotation::NoteDeleted(const SafeFile& file, Clock::time_point now) {
  if (has_new_data_ && now - sweep_ > kOneSweep) {
    sweep_ = now;
    has_new_data_ = false;
  }
  deleted_[file.entry.path] = {file, now, sweep_};
}

std::optional<Entry> Rotation::Forget(const std::string& path) {
  const auto node = deleted_.extract(path);
  return node ? std::optional(node.mapped().file.entry) : std::nullopt;
}

// A folder that is gone counts as one checkpoint, and so does all that went in one sweep.
std::vector<Entry> Rotation::Superseded(const std::vector<SafeFile>& kept,
                                        std::optional<Clock::time_point> looked_at) const {
  std::map<std::string, Clock::time_point> last_sweeps;
  std::vector<std::pair<const Deleted*, std::string>> tops;
  for (const auto& [path, deleted] : deleted_) {
    std::string top = path;
    while (!ParentOf(top).empty() && !Look(folder_ / ParentOf(top))) {
      top = ParentOf(top);
    }
    last_sweeps[top] = std::max(last_sweeps[top], deleted.sweep);
    tops.emplace_back(&deleted, std::move(top));
  }
  std::map<Clock::time_point, Group> groups;
  for (const auto& [deleted, top] : tops) {
    const Entry& entry = deleted->file.entry;
    Group& group = groups[last_sweeps[top]];
    group.entries.push_back(entry);
    group.bytes += entry.size;
    group.newest_ns = std::max(group.newest_ns, entry.modified_ns);
    group.last_save = std::max(group.last_save, deleted->file.save);
    group.missed_at = std::max(group.missed_at, deleted->missed_at);
  }
  std::vector<Entry> superseded;
  for (const auto& [sweep, group] : groups) {
    const bool may_grow = looked_at && *looked_at - group.missed_at <= kOneSweep;
    if (!may_grow && IsReplaced(group, kept)) {
      superseded.insert(superseded.end(), group.entries.begin(), group.entries.end());
    }
  }
  return superseded;
}

}  // namespace unidle::node::stage
