#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/backoff.h"
#include "base/json.h"
#include "base/random.h"
#include "clients/kube_api.h"

namespace unidle {

// Lists one collection in pages and then watches it, for as long as this lives. `api` must outlive it.
// A handler may call Relist but not destroy this, and its Json is valid only during the call.
class KubeWatch {
 public:
  struct Handler {
    // Between these two, `put` is called for everything that exists. A list that fails begins again.
    std::function<void()> list_begins;
    std::function<void()> list_ends;
    std::function<void(Json object)> put;
    std::function<void(Json object)> remove;
  };

  // `path` may have a query. An `optional` collection that the server lacks is empty, and is looked for every 10 s.
  KubeWatch(KubeApi& api, std::string path, bool optional, Handler handler);
  KubeWatch(const KubeWatch&) = delete;
  KubeWatch& operator=(const KubeWatch&) = delete;
  ~KubeWatch();

  // Drops the watch, and lists what is there now.
  void Relist();

  // A list is complete and its watch is open, or is being renewed after it ran out as planned.
  [[nodiscard]] bool is_current() const;
  [[nodiscard]] bool is_absent() const;
  // The last request that failed, until the watch is current again; else its `problem` is empty.
  [[nodiscard]] const KubeReply& failure() const;
  [[nodiscard]] std::int64_t relists() const;

 private:
  using Clock = std::chrono::steady_clock;

  void Drop();
  void ForgetVersion();
  void ContinueAfter(Duration pause);
  void Continue();
  void Fail(KubeReply reply);
  void BecomeAbsent(KubeReply reply);
  void BeginList();

  void RequestPage();
  void TakePage(const KubeReply& reply);
  void ReadPage(Json page);

  void RequestWatch();
  void WatchBegan();
  void TakeLine(std::string_view line);
  void ReadEvent(Json event);
  void WatchEnded(const KubeReply& reply);

  KubeApi& api_;
  std::string path_;  // Ends in ? or &.
  const bool optional_;
  const Handler handler_;
  std::optional<JsonParser> parser_{std::in_place};
  Random random_;
  Backoff backoff_;
  bool hurried_ = false;  // The back-off has been cut short since the last healthy watch.

  KubeApi::Id request_ = 0;
  KubeApi::Id timer_ = 0;
  std::uint64_t drops_ = 0;  // Shows that a handler has called Relist.
  std::string version_;      // Where to watch from. Empty until a list is complete.
  std::string page_token_;
  std::set<std::string> seen_tokens_;
  Clock::time_point planned_end_;
  std::optional<Clock::time_point> open_since_;
  std::optional<Clock::time_point> missing_since_;
  bool vanished_ = false;  // Since `version_`, so that what is there now may be another collection.

  bool current_ = false;
  bool absent_ = false;
  KubeReply failure_;
  std::int64_t lists_ = 0;
};

}  // namespace unidle
