#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "node/stage/copy.h"
#include "node/stage/manifest.h"
#include "node/stage/source.h"

namespace unidle::node::stage {

struct Tally {
  std::atomic<std::int64_t> files = 0;
  std::atomic<std::int64_t> bytes = 0;
};

// Puts a new copy together, in a folder whose path is never given out.
class Assembly {
 public:
  // Keeps what an earlier attempt finished, and makes hard links to what the other copies have. The listing must
  // outlive it.
  static Result<Assembly> Begin(const Path& folder, const Listing& listing, const std::vector<Copy>& copies,
                                bool in_pieces, const Crew& crew);

  [[nodiscard]] const std::vector<Piece>& missing() const { return missing_; }
  [[nodiscard]] Room to_come() const;
  // Fetches the rest. Returns a path that changed in the source meanwhile; if none did, the copy is whole and synced.
  Result<std::string> Complete(const Source& source, const Crew& crew, Tally& copied) const;

 private:
  Assembly(Path folder, const Listing& listing) : folder_(std::move(folder)), listing_(&listing) {}
  void Plan(const Entry& entry, const std::vector<std::int64_t>& done, bool in_pieces);
  Status MakeFoldersAndLinks() const;
  Status Seal(const Entry& entry, const File& file) const;

  Path folder_;
  const Listing* listing_;
  std::optional<Journal> journal_;
  std::vector<Piece> missing_;
  std::vector<const Entry*> large_;  // Those that come in pieces.
};

}  // namespace unidle::node::stage
