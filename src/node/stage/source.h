#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "model/notes.h"
#include "node/stage/tree.h"

namespace unidle::node::stage {

// A file, or a stretch of a large one, whose file is then already there at its full size.
struct Piece {
  const Entry* entry = nullptr;
  std::int64_t offset = 0;
  std::int64_t length = 0;

  [[nodiscard]] bool is_whole() const { return length == entry->size; }
};

struct Delivery {
  Path folder;   // Its subfolders are there.
  Path scratch;  // The start of a name on the same disk, for the source's own use.
  // Called from any thread with each piece that is known to be as it was listed.
  std::function<Status(const Piece&, const File&)> done;
};

// Where a data set comes from. Nothing here writes to it.
class Source {
 public:
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  // `seen` counts up meanwhile.
  virtual Result<Listing> List(const Crew& crew, std::atomic<std::int64_t>& seen, Notes& notes) const = 0;
  // Returns a path that is no longer as it was listed, or an empty one.
  [[nodiscard]] virtual Result<std::string> Fetch(const std::vector<Piece>& pieces, const Crew& crew,
                                                  const Delivery& delivery) const = 0;

  struct Traits {
    std::string identity;  // The same for every spelling. It may hold a secret.
    std::string name;      // The last part of it.
    bool is_file = false;  // Then its listing is that name alone.
    bool has_pieces = false;
  };
  [[nodiscard]] const Traits& traits() const { return traits_; }

 protected:
  explicit Source(Traits traits) : traits_(std::move(traits)) {}

 private:
  Traits traits_;
};

// Whether rclone would take it for a remote, as in "name:path" or ":s3,region=x:path".
bool LooksRemote(std::string_view text);
// A pattern with a slash is matched against the whole path, and one without against the last name.
bool IsExcluded(const std::string& path, const std::vector<std::string>& patterns);

// `cache` is the folder that will be written, and need not exist yet.
Result<std::unique_ptr<Source>> OpenFolderSource(const Path& path, const std::vector<std::string>& excluded,
                                                 const Path& cache);
Result<std::unique_ptr<Source>> OpenRcloneSource(const std::string& remote, const std::vector<std::string>& excluded);

}  // namespace unidle::node::stage
