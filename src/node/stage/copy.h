#pragma once

#include <string>
#include <vector>

#include "node/stage/cache.h"

// A set's folder holds whole copies, each a folder with a manifest and the data. None is changed while a job holds it.
namespace unidle::node::stage {

constexpr const char* kCurrent = "current";  // Any other copy is named by its fingerprint.
constexpr const char* kPartial = "partial";
constexpr const char* kData = "data";
constexpr const char* kManifest = "manifest";

// Whether what is on the disk still looks as it did when `wanted` was copied there.
bool IsAsLeft(const Entry& wanted, const Entry* found);

struct Copy {
  Path path;
  File lock;          // Ours alone, unless it is held.
  bool held = false;  // By a job.
  Listing manifest;
  Listing found;

  [[nodiscard]] bool Has(const Entry& entry) const {
    return Contains(manifest, entry) && IsAsLeft(entry, Find(found, entry.path));
  }
  // It may have more, which a job wrote there.
  [[nodiscard]] bool IsOf(const Listing& listing) const;
  // What it takes besides the files that it shares with a copy of `listing`.
  [[nodiscard]] Room RoomBeside(const Listing& listing) const;
};

// The current one comes first, if there is one.
Result<std::vector<Copy>> OpenCopies(const Set& set, const Crew& crew);
// Takes its name away first, so that no half-removed copy is ever at a path that was given out.
Status Discard(const Path& copy);
// Removes those of the entries `found` in `data` that are not to be kept.
Status Prune(const Path& data, const Listing& found, const std::function<bool(const Entry&)>& keep);

}  // namespace unidle::node::stage
