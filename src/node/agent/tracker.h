#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "node/agent/census.h"
#include "node/agent/reader.h"

namespace unidle::node::agent {

// A card, or one MIG instance, as it is reported.
struct DeviceState {
  DeviceSample sample;  // With means over the window in place of the latest activity.
  std::vector<Holder> holders;
};

// Every card that was ever seen has one.
struct CardState {
  int index = 0;
  std::string uuid;
  std::optional<unsigned int> minor;
  bool is_up = false;  // It was read in the latest sample.
  std::optional<int> unattributed;
  std::optional<std::int64_t> xids;
  double last_xid = 0;
};

struct NodeState {
  std::vector<DeviceState> devices;
  std::vector<CardState> cards;
  std::vector<std::pair<Holder, double>> cpu_seconds;
  bool knows_grants = false;
};

// Turns samples into what is reported: means over a window, and holders that outlast their processes.
class Tracker {
 public:
  Tracker(Duration interval, Duration window) : interval_(interval), window_(window) {}

  // `count` is how many cards NVML has, read or not.
  NodeState Add(Time now, const std::vector<CardSample>& cards, int count, const Census& census);

 private:
  struct Past {
    Time at;
    Duration length;
    DcgmValues values;
  };
  struct Tenure {
    Holder holder;
    Time seen;
    bool has_ended = false;
  };
  struct Track {
    std::deque<Past> past;
    std::map<Workload, Tenure> tenures;
    Time seen;
  };

  void UpdateHolders(Track& track, Time now, const Charges& charges, const Census& census) const;
  DcgmValues Average(Track& track, Time now, const DcgmValues& latest) const;
  void AddCard(Time now, const CardSample& card, const Census& census, NodeState& state);

  Duration interval_;
  Duration window_;
  std::map<std::string, Track> tracks_;
  std::map<std::string, CardState> cards_;  // By UUID.
};

}  // namespace unidle::node::agent
