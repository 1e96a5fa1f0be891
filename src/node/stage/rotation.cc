#include "node/stage/rotation.h"

#include <algorithm>

#include "node/stage/file_roles.h"

namespace unidle::node::stage {
namespace {

using namespace std::chrono_literals;

// Deletions this close together are of one checkpoint, whatever is written meanwhile.
constexpr auto kOneSweep = 1s;

}  // namespace

// What counts as one checkpoint.
struct Rotation::Group {
  std::vector<Entry> entries;
  std::set<std::string> endings;
  Amount amount;
  Save last_save = 0;
  Clock::time_point missed_at;
};

void Rotation::Amount::Add(const Entry& entry) {
  ++files;
  bytes += entry.size;
  newest_ns = std::max(newest_ns, entry.modified_ns);
}

void Rotation::Count(const SafeFile& file, Saves& saves) {
  if (RoleOf(file.entry) != Role::kMaybeTemporary) {
    saves[EndingOf(file.entry.path)][file.save].Add(file.entry);
  }
}

// However slowly the files go, and however seldom we look, a sweep lasts until the job has written something new and
// deletes from another save.
void Rotation::NoteDeleted(const SafeFile& file, Clock::time_point now) {
  if (now != deleted_at_ && new_data_at_ >= deleted_at_ && now - sweep_ > kOneSweep && !swept_.contains(file.save)) {
    sweep_ = now;
    swept_.clear();
  }
  deleted_at_ = now;
  swept_.insert(file.save);
  // A job that saves without rest has begun another save by the time it deletes from this one.
  std::erase_if(open_saves_, [&](const auto& item) { return item.second == file.save; });
  if (deleted_.empty()) {
    rotated_.clear();
  }
  Count(file, rotated_);
  deleted_[file.entry.path] = {file, now, sweep_};
}

Save Rotation::NoteWritten(const Entry& entry) {
  Save& save = open_saves_[EndingOf(entry.path)];
  save = save == 0 ? ++last_save_ : save;
  return save;
}

void Rotation::EndSavesBut(const std::set<Save>& unfinished) {
  std::erase_if(open_saves_, [&](const auto& item) { return !unfinished.contains(item.second); });
}

std::optional<Entry> Rotation::Forget(const std::string& path) {
  const auto node = deleted_.extract(path);
  return node ? std::optional(node.mapped().file.entry) : std::nullopt;
}

// A file of the same save may be newer, but it is the rest of the checkpoint and no replacement. Nor are pictures.
bool Rotation::IsReplaced(const Group& group, const Saves& saves) {
  Amount later;
  for (const std::string& ending : group.endings) {
    const auto found = saves.find(ending);
    if (found == saves.end()) {
      continue;
    }
    for (auto save = found->second.upper_bound(group.last_save); save != found->second.end(); ++save) {
      if (save->second.newest_ns > group.amount.newest_ns) {
        later.files += save->second.files;
        later.bytes += save->second.bytes;
      }
    }
  }
  return later.files >= group.amount.files && !IsClearlySmaller(later.bytes, group.amount.bytes);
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
    group.endings.insert(EndingOf(entry.path));
    group.amount.Add(entry);
    group.last_save = std::max(group.last_save, deleted->file.save);
    group.missed_at = std::max(group.missed_at, deleted->missed_at);
  }
  Saves saves = rotated_;
  for (const SafeFile& file : kept) {
    Count(file, saves);
  }
  std::vector<Entry> superseded;
  for (const auto& [sweep, group] : groups) {
    const bool may_grow = looked_at && *looked_at - group.missed_at <= kOneSweep;
    if (!may_grow && IsReplaced(group, saves)) {
      superseded.insert(superseded.end(), group.entries.begin(), group.entries.end());
    }
  }
  return superseded;
}

}  // namespace unidle::node::stage
