#include "node/stage/copy.h"

#include <cerrno>
#include <cstdio>

#include "node/stage/manifest.h"

namespace unidle::node::stage {
namespace {

bool IsCopyName(std::string_view name) {
  return name == kCurrent ||
         (name.size() >= 16 && name.find_first_not_of("0123456789abcdef-") == std::string_view::npos);
}

// A bind mount has the device of its disk. No rename of "." succeeds, but between two mounts it fails in its own way.
bool IsOnAnotherMount(const Path& folder, const Path& base) {
  return rename((folder / ".").c_str(), (base / ".").c_str()) != 0 && errno == EXDEV;
}

}  // namespace

bool IsAsLeft(const Entry& wanted, const Entry* found) {
  if (found == nullptr || found->kind != wanted.kind || found->target != wanted.target) {
    return false;
  }
  const bool same_time = found->modified_ns == wanted.modified_ns ||
                         found->modified_ns == TimesOf(wanted)[1].tv_sec * kSecondNs;  // A disk may keep only seconds.
  return wanted.kind != Kind::kFile || (found->size == wanted.size && same_time && (found->mode & 0400U) != 0);
}

bool Copy::IsOf(const Listing& listing) const {
  return manifest == listing &&
         std::ranges::all_of(listing, [&](const Entry& entry) { return IsAsLeft(entry, Find(found, entry.path)); });
}

Room Copy::RoomBeside(const Listing& listing) const {
  Room room;
  for (const Entry& entry : found) {
    const Entry* wanted = Find(listing, entry.path);
    if (entry.kind != Kind::kFile || wanted == nullptr || !Has(*wanted)) {
      room += RoomFor(entry);
    }
  }
  return room;
}

Result<std::vector<Copy>> OpenCopies(const Set& set, const Crew& crew) {
  std::vector<Copy> copies;
  for (const std::string& name : UNIDLE_TRY(Names(set.path()))) {
    Copy copy{set.path() / name, OpenFolder(set.path() / name)};
    if (!IsCopyName(name) || !copy.lock.is_open()) {
      continue;
    }
    copy.held = !UNIDLE_TRY(Lock(copy.lock, copy.path, Locking::kAloneIfFree));
    copy.manifest = UNIDLE_TRY(ReadManifest(copy.path / kManifest));
    // What cannot be read is copied again.
    if (OpenFolder(copy.path / kData).is_open()) {
      copy.found = Walk(copy.path / kData, crew).value_or(Listing());
    }
    copies.insert(name == kCurrent ? copies.begin() : copies.end(), std::move(copy));
  }
  return copies;
}

Status Discard(const Path& copy) {
  // Under a name of its own, in case an earlier one could not be removed.
  for (int number = 0;; ++number) {
    const Path away = copy.parent_path() / ("discarded-" + std::to_string(number));
    if (!Look(away)) {
      if (rename(copy.c_str(), away.c_str()) != 0) {
        return errno == ENOENT ? Status() : Failure("remove", copy);
      }
      return RemoveTree(away);
    }
  }
}

Status Prune(const Path& data, const Listing& found, const std::function<bool(const Entry&)>& keep) {
  for (const Entry& entry : found) {
    if (keep(entry)) {
      continue;
    }
    const Path path = data / entry.path;
    if (IsOnAnotherMount(path.parent_path(), data.parent_path())) {
      return ExternalError("cannot remove " + path.string() + ": it is in something that is mounted in the copy");
    }
    UNIDLE_TRY(RemoveTree(path));
  }
  return {};
}

}  // namespace unidle::node::stage
