#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "node/stage/tree.h"

namespace unidle::node::stage {

struct SafeFile {
  Entry entry;
  std::int64_t save = 0;  // Files that the job wrote together share it, and later ones have a larger one.
};

// Remembers the safe files that a job has deleted, and says which of them a later save has replaced. A job that deletes
// its checkpoint before it writes the next, dies in between, or tidies up as it ends, must not leave REMOTE without
// one.
class Rotation {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Rotation(Path folder) : folder_(std::move(folder)) {}

  void NoteDeleted(const SafeFile& file, Clock::time_point now);
  void NoteNewData() { has_new_data_ = true; }
  // Returns the file, if it was among the deleted.
  std::optional<Entry> Forget(const std::string& path);

  // `kept` is the data that is safe and still there. `looked_at` is the time of the last look, if the job may still be
  // deleting.
  [[nodiscard]] std::vector<Entry> Superseded(const std::vector<SafeFile>& kept,
                                              std::optional<Clock::time_point> looked_at) const;

 private:
  struct Deleted {
    SafeFile file;
    Clock::time_point missed_at;
    Clock::time_point sweep;  // The same for files that went together.
  };

  Path folder_;
  std::map<std::string, Deleted> deleted_;
  Clock::time_point sweep_;
  bool has_new_data_ = true;  // Since the sweep began.
};

}  // namespace unidle::node::stage
