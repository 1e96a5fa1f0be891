#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "node/stage/file_roles.h"
#include "node/stage/rotation.h"
#include "node/stage/shipment.h"

namespace unidle::node::stage {

struct Outgoing {
  Parcel parcel;
  Role role = Role::kData;
  Wholeness wholeness = Wholeness::kUnknown;
  bool was_open = false;  // The last two times that the job was seen alive. Once may be a quick last save.
  // The version that was sent has this size and time too, so REMOTE's say nothing.
  bool resembles_sent = false;

  // Others may be what it speaks of, so it goes after them.
  [[nodiscard]] bool may_be_marker() const {
    return role == Role::kMarker || role == Role::kPointer || parcel.entry.size <= kSmallBytes;
  }
};

struct Survey {
  std::vector<Outgoing> ready;  // In the order in which they must appear.
  std::vector<Outgoing> cut_short;
  std::vector<std::string> waiting;  // Not finished, or held back for a file that is not.
  std::vector<std::string> temporary;
  std::vector<std::string> folders;
  std::vector<std::string> problems;
};

// Watches the folder that a job writes, and says which files are finished and not yet safe.
class Outbox {
 public:
  using Clock = Rotation::Clock;

  // Before the job starts.
  Outbox(Path folder, const Listing& safe, std::function<Clock::time_point()> clock = Clock::now);

  // Once the job has ended, a file need not have been at rest.
  Result<Survey> Look(bool job_ended);
  void NoteSafe(const Entry& entry);
  // As they were when they were sent, for those that are still there.
  [[nodiscard]] Listing Safe() const;

  // Sent files that the job has deleted, and has saved as much after them that is safe too. None while it is saving.
  [[nodiscard]] std::vector<Entry> Superseded(bool all_ended) const;
  void Forget(const std::string& path) { rotation_.Forget(path); }
  [[nodiscard]] std::size_t deleted_files() const { return rotation_.deleted_files(); }

 private:
  struct Tracked {
    Entry seen;
    Clock::time_point seen_since;
    Clock::time_point unsafe_since;
    int open_looks = 0;  // How many of the last looks in a row found it open.
    Clock::time_point looked_at;
    std::optional<Entry> safe;
    Save save = 0;  // The one in which it last changed.
  };
  enum class State : std::uint8_t { kReady, kUnfinished, kCutShort };

  Result<Listing> List(std::vector<std::string>& problems) const;
  [[nodiscard]] Role RoleHere(const Entry& entry) const;
  void Track(const Listing& listing, Clock::time_point now);
  Result<State> Examine(Tracked& tracked, Outgoing& outgoing, bool job_ended, Clock::time_point now) const;

  Path folder_;
  std::function<Clock::time_point()> clock_;
  std::vector<std::string> own_output_;  // Logs by any name, since we hold them open ourselves.
  std::map<std::string, Tracked> files_;
  Clock::time_point looked_at_;
  Rotation rotation_;
};

}  // namespace unidle::node::stage
