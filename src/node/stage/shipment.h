#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "node/stage/tree.h"

namespace unidle::node::stage {

// At either end of a drain, names that start with this are ours, and are never sent.
constexpr std::string_view kOwnPrefix = ".unidle-";

// Whether a drain carries it. The top of a volume has a lost+found that only root can read.
inline bool IsCargo(const Entry& entry) {
  return entry.kind != Kind::kOther && !NameOf(entry.path).starts_with(kOwnPrefix) && entry.path != "lost+found";
}

struct Parcel {
  Entry entry;
  File file;                           // If it is open already, the job may rename or delete it meanwhile.
  std::optional<std::string> content;  // If it is read already, the job may also overwrite it.
  bool may_grow = false;
  Path temporary;
};

// Takes files from one tree to another, where each appears whole and at once. What is not placed is removed again.
class Shipment {
 public:
  // `mark` sets this sender's temporary files apart from those of other nodes.
  Shipment(Path from, Path to, std::string mark) : from_(std::move(from)), to_(std::move(to)), mark_(std::move(mark)) {}
  Shipment(const Shipment&) = delete;
  Shipment& operator=(const Shipment&) = delete;
  ~Shipment();

  // Copies it to a temporary name and syncs it. False if it is no longer as it was listed. From any thread.
  Result<bool> Carry(Parcel& parcel);
  // Gives it its name, in `folder` below the destination if that is given.
  Status Place(Parcel& parcel, const std::string& folder = {});
  // Gives what is at the destination a second name in `folder`, where it outlives the next Place.
  Status KeepEarlier(const std::string& path, const std::string& folder);
  Status MakeFolders(const std::string& path, const std::string& folder = {});
  // Makes the names that have been given so far durable.
  Status Sync();
  // Removes the temporary files of a killed sender: our own, and those of others after a day.
  void Sweep() const;

 private:
  Path from_;
  Path to_;
  std::string mark_;
  std::set<Path> made_;
  std::set<Path> unsynced_;
  std::mutex mutex_;
  std::set<Path> temporaries_;
};

}  // namespace unidle::node::stage
