#pragma once

#include <deque>
#include <list>
#include <set>

#include "clients/kube_api.h"
#include "controller/schedule/metrics.h"

namespace unidle::controller {

// Carries out an engine's actions, the most pressing first, and tells it of those that are refused. Requests begin only
// in Pump, and those that are on their way are dropped when this is destroyed.
class Writer {
 public:
  // No request that changes a pod's place lasts longer than `timeout`.
  Writer(KubeApi& api, live::Engine& engine, Counters& counters, Duration timeout)
      : api_(api), engine_(engine), counters_(counters), timeout_(timeout) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  void Add(live::Actions actions);
  // The engine must have taken in every change.
  void Pump();
  // Forgets what has not begun, but for the rest of a gang.
  void WindDown();
  [[nodiscard]] bool is_busy() const { return pressing_in_flight_ > 0 || !bindings_.empty() || !pressing_.empty(); }

 private:
  using Task = std::function<void()>;
  struct Attempt {
    live::Binding binding;
    int failures = 0;  // In which the server answered.
    bool may_have_landed = false;
  };
  struct Batch {
    live::Eviction eviction;
    std::size_t unanswered = 0;
    bool is_refused = false;
  };

  void Send(KubeCall call, bool is_pressing, KubeApi::Done done);
  void Later(Duration delay, Task task);
  // False if the same has been sent lately, or is on its way.
  bool Claim(const std::string& what);
  void Settle(const std::string& what, const KubeReply& reply);

  void Bind(Attempt attempt);
  void NoteBound(const live::Binding& binding);
  void Evict(const std::shared_ptr<Batch>& batch, bool dry_run);
  void EvictOne(const std::shared_ptr<Batch>& batch, std::size_t index, bool dry_run, int failures);
  void NoteEvicted(const live::Eviction& eviction, std::size_t index);
  void Run(const live::Errand& errand);
  void Tell(const live::NoticeChange& change, bool is_pressing);
  void Record(live::Warning event, bool is_warning);

  KubeApi& api_;
  live::Engine& engine_;
  Counters& counters_;
  Duration timeout_;
  std::deque<Task> pressing_;  // Evictions, nominations and claims.
  std::deque<Attempt> bindings_;
  std::deque<live::NoticeChange> notices_;
  std::deque<Task> warnings_;
  std::deque<Task> events_;
  int pressing_in_flight_ = 0;  // With bindings.
  int others_in_flight_ = 0;
  std::list<KubeApi::Id> ids_;
  std::map<std::string, Time> quiet_until_;
  Time next_purge_ = kDistantPast;
};

}  // namespace unidle::controller
