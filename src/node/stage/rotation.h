#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "node/stage/tree.h"

namespace unidle::node::stage {

// Numbers the files with one ending that a job wrote together, in order. What was there before the job is save 0.
using Save = std::int64_t;

struct SafeFile {
  Entry entry;
  Save save = 0;
};

// Remembers the safe files that a job has deleted, and says which of them later saves have replaced. A job that deletes
// its checkpoint before it writes the next, dies in between, or tidies up as it ends, must not leave REMOTE without
// one.
class Rotation {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Rotation(Path folder) : folder_(std::move(folder)) {}

  // What one look found, in this order.
  void NoteNewData(Clock::time_point now) { new_data_at_ = now; }
  void NoteDeleted(const SafeFile& file, Clock::time_point now);
  Save NoteWritten(const Entry& entry);
  void EndSavesBut(const std::set<Save>& unfinished);

  // Returns the file, if it was among the deleted.
  std::optional<Entry> Forget(const std::string& path);
  [[nodiscard]] std::size_t deleted_files() const { return deleted_.size(); }

  // `kept` is what is safe and still there. `looked_at` is the time of the last look, if the job may still be deleting.
  [[nodiscard]] std::vector<Entry> Superseded(const std::vector<SafeFile>& kept,
                                              std::optional<Clock::time_point> looked_at) const;

 private:
  struct Deleted {
    SafeFile file;
    Clock::time_point missed_at;
    Clock::time_point sweep;  // The same for files that were deleted together.
  };
  struct Amount {
    std::int64_t files = 0;
    std::int64_t bytes = 0;
    std::int64_t newest_ns = 0;
    void Add(const Entry& entry);
  };
  using Saves = std::map<std::string, std::map<Save, Amount>>;  // By ending.
  struct Group;

  static void Count(const SafeFile& file, Saves& saves);
  static bool IsReplaced(const Group& group, const Saves& saves);

  Path folder_;
  Save last_save_ = 0;
  std::map<std::string, Save> open_saves_;  // By ending, so that a database that is always open holds up no other.
  std::map<std::string, Deleted> deleted_;
  Saves rotated_;  // Deleted saves count too, or a job that keeps one checkpoint would never replace two.
  Clock::time_point new_data_at_;
  Clock::time_point deleted_at_;
  Clock::time_point sweep_;
  std::set<Save> swept_;
};

}  // namespace unidle::node::stage
