#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "node/stage/tree.h"

// One user's part of a cache folder: a folder for each set, and the room that they share.
namespace unidle::node::stage {

struct Room {
  std::int64_t bytes = 0;
  std::int64_t inodes = 0;

  Room& operator+=(Room other) {
    bytes += other.bytes;
    inodes += other.inodes;
    return *this;
  }
  Room operator-(Room other) const { return {bytes - other.bytes, inodes - other.inodes}; }
};

// In whole blocks.
Room RoomFor(const Entry& entry);

struct Limits {
  std::optional<std::int64_t> most_bytes;
  std::optional<std::int64_t> keep_free_bytes;
};

// A set's folder, which no other process changes or evicts while this lives.
class Set {
 public:
  [[nodiscard]] const Path& path() const { return path_; }
  // Tells other processes what it will take, and how much of that is not written yet.
  void Declare(Room whole, Room to_come) const;

 private:
  friend class Cache;
  Set(Path path, File lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  Path path_;
  File lock_;
};

// Puts a set last in the order of eviction.
void NoteUse(const Path& set);

struct Claim {
  Room whole;    // What the set will take in the end.
  Room to_come;  // What has still to be written.
  Room spare;    // What `drop_spare` gives back. It is asked to before any other set is evicted.
  std::function<Status()> drop_spare;
};

struct Evicted {
  std::int64_t sets = 0;
  std::int64_t bytes = 0;
};

class Cache {
 public:
  // Our own folder in the one that the user named. It writes nothing.
  static Result<Path> RootIn(const Path& folder);
  // Refuses a root that is not ours.
  static Result<Cache> Open(const Path& root, Limits limits);

  // Calls `before_waiting` if another process has it.
  [[nodiscard]] Result<Set> Take(const std::string& name, const std::string& identity,
                                 const std::function<void()>& before_waiting) const;
  // Evicts the least recently used sets that nobody holds, and none if that would not be enough.
  Status MakeRoom(const Set& set, const Claim& claim, Evicted& evicted) const;
  [[nodiscard]] bool IsDiskFull() const;

 private:
  Cache(Path root, Limits limits) : root_(std::move(root)), limits_(limits) {}
  // Less what is to be kept free.
  [[nodiscard]] Result<Room> Free() const;

  Path root_;
  Limits limits_;
};

}  // namespace unidle::node::stage
