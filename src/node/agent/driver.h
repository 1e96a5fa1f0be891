#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "node/agent/reader.h"

namespace unidle::node::agent {

struct DriverHealth {
  int cards = 0;        // As NVML last counted them.
  std::string failure;  // Why NVML cannot be started, or empty.
  std::int64_t starts = 0;
  std::int64_t timeouts = 0;
  std::int64_t stuck = 0;  // Readers that were killed and have not died.
};

// Reads every card through one reader. A card that fails or hangs is set aside, so that the others are still read, and
// is tried now and then by a second reader that nothing waits for. Nothing is tried again while the reader that hung
// on it is still there, so readers that cannot be killed number at most one for each card, and a few besides.
class Driver {
 public:
  // `timeout` is for one card. NVML's start gets six times that, since it can wake every card.
  explicit Driver(Duration timeout) : timeout_(timeout) {}

  // Has a card with an error once, when it fails.
  std::vector<CardSample> Read();
  // When the oldest of those was read. A hang on a later card can make that long ago.
  [[nodiscard]] Time first_read() const { return first_read_; }
  // Lets go of the driver until the next Read.
  void Release();
  [[nodiscard]] const DriverHealth& health() const { return health_; }

 private:
  // What a reader was doing, in place of a card's index.
  static constexpr int kStarting = -1;
  static constexpr int kResting = -2;

  struct Retry {
    Time at;
    Duration delay{};
  };
  struct Suspect {
    bool is_aside = false;
    bool hangs = false;
    Retry retry;
  };

  void PutOff(Retry& retry) const;
  void End(std::optional<Reader>& reader, int doing);
  [[nodiscard]] bool IsStuckOn(int index) const;
  [[nodiscard]] bool MayStart() const;
  void Reap();
  bool Open();
  void SetAside(int index, bool hangs, const std::string& cause);
  std::optional<CardSample> ReadCard(int index);
  void StartProbe();
  void CheckProbe();

  Duration timeout_;
  DriverHealth health_;
  std::optional<Reader> reader_;
  bool is_fresh_ = false;  // The reader has not been through all cards yet.
  Time first_read_;
  Retry reopen_;
  std::map<int, Suspect> suspects_;
  std::optional<Reader> probe_;
  int probed_ = 0;
  Time probe_deadline_;
  std::map<pid_t, int> stuck_;  // With what each was doing.
};

}  // namespace unidle::node::agent
