#pragma once

#include <optional>
#include <string>

#include "base/backoff.h"
#include "clients/kube_api.h"
#include "clients/lease_record.h"

namespace unidle {

// Leader election through a coordination.k8s.io Lease. It goes by this machine's steady clock alone.
// `api` must outlive it. It does not heed is_throttled(), since a pause could cost the Lease.
class KubeLease {
 public:
  struct Options {
    std::string name_space;
    std::string name;
    std::string identity;
    Duration duration = std::chrono::seconds{15};
    std::string note_key;  // An annotation that one leader leaves for the next.
  };

  // Begins to contend at once.
  KubeLease(KubeApi& api, Options options);
  KubeLease(const KubeLease&) = delete;
  KubeLease& operator=(const KubeLease&) = delete;
  ~KubeLease();

  // Whether a renewal that was sent within the last two thirds of the duration succeeded. Reads the clock.
  [[nodiscard]] bool is_held() const;
  // Rises each time that the Lease is won, or is held again after is_held() has been false.
  [[nodiscard]] int term() const;
  [[nodiscard]] const std::string& holder() const;  // As last seen.
  [[nodiscard]] const KubeReply& failure() const;   // Of the last attempt; a lost race is none.

  [[nodiscard]] const std::string& inherited_note() const;  // As it stood when this term began.
  void SetNote(std::string note);                           // Written with each later renewal.

  // Stops contending, and gives the Lease up if it is ours. Waits at most 2 s. Not for use inside a callback.
  void Release();

 private:
  void Stop();
  void Read();
  void TakeRead(const KubeReply& reply);
  void Write();
  void TakeWrite(const KubeReply& reply, Duration sent);
  bool Observe(const KubeReply& reply);
  void ReadAfter(Duration pause);
  void Fail(KubeReply reply);

  [[nodiscard]] bool is_ours() const;
  [[nodiscard]] Duration period() const;
  [[nodiscard]] KubeCall Call(const char* method, std::string body = {}) const;
  [[nodiscard]] LeaseRecord Renewed() const;

  KubeApi& api_;
  const Options options_;
  Backoff backoff_;
  KubeApi::Id pending_ = 0;  // The one request or timer.

  LeaseRecord seen_;
  // Both are times since boot.
  Duration seen_expires_{};
  Duration held_until_{};
  bool may_be_ours_ = false;  // Also while the fate of a write is unknown.
  bool conflicted_ = false;   // The last write did.

  int term_ = 0;
  KubeReply failure_;
  std::string inherited_note_;
  std::optional<std::string> note_;
};

}  // namespace unidle
