#include "clients/kube_lease.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <string_view>
#include <utility>

#include "base/escape.h"

namespace unidle {
namespace {

constexpr Duration kLeastPause{200};
constexpr Duration kMostPause = std::chrono::seconds{2};
constexpr Duration kReleaseTime = std::chrono::seconds{2};
constexpr Duration kLeastContenderTimeout = std::chrono::seconds{2};

// Unlike steady_clock, this counts the time for which the machine was suspended.
Duration SinceBoot() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds{now.tv_sec} + std::chrono::floor<Duration>(std::chrono::nanoseconds{now.tv_nsec});
}

}  // namespace

KubeLease::KubeLease(KubeApi& api, Options options)
    : api_(api), options_(std::move(options)), backoff_(kLeastPause, std::min(kMostPause, period())) {
  Read();
}

KubeLease::~KubeLease() { Stop(); }

bool KubeLease::is_held() const { return SinceBoot() < held_until_; }
int KubeLease::term() const { return term_; }

const std::string& KubeLease::holder() const { return seen_.holder; }
const KubeReply& KubeLease::failure() const { return failure_; }
const std::string& KubeLease::inherited_note() const { return inherited_note_; }
void KubeLease::SetNote(std::string note) { note_ = std::move(note); }

void KubeLease::Release() {
  Stop();
  const Duration deadline = SinceBoot() + kReleaseTime;
  const auto await = [&](KubeCall call) {
    call.timeout = deadline - SinceBoot();
    return api_.Await(std::move(call));
  };
  // A renewal that was on its way may land between the read and the write, hence the loop.
  while (may_be_ours_ && SinceBoot() < deadline && Observe(await(Call("GET"))) && is_ours()) {
    LeaseRecord record = Renewed();
    record.holder.clear();
    record.duration = std::chrono::seconds{1};
    const KubeReply reply = await(Call("PUT", WriteLease(record, options_.name, options_.note_key)));
    if (reply.status != 409) {
      Observe(reply);
      break;
    }
  }
  may_be_ours_ = false;
}

void KubeLease::Stop() {
  api_.Cancel(pending_);
  held_until_ = {};
}

void KubeLease::Read() {
  pending_ = api_.Send(Call("GET"), [this](const KubeReply& reply) { TakeRead(reply); });
}

void KubeLease::TakeRead(const KubeReply& reply) {
  if (reply.status == 404) {
    // A rival whose Lease was deleted does not know yet, so its time still runs.
    seen_.object.clear();
    held_until_ = {};
  } else if (!Observe(reply)) {
    Fail(reply);
    return;
  }
  const Duration left = seen_expires_ - SinceBoot();
  if (seen_.holder.empty() || is_ours() || left < Duration{}) {
    Write();
    return;
  }
  failure_ = {};
  conflicted_ = false;
  backoff_.Reset();
  ReadAfter(std::min(period(), left + Duration{1}));
}

void KubeLease::Write() {
  may_be_ours_ = true;
  const Duration sent = SinceBoot();
  KubeCall call = Call(seen_.object.empty() ? "POST" : "PUT", WriteLease(Renewed(), options_.name, options_.note_key));
  pending_ = api_.Send(std::move(call), [this, sent](const KubeReply& reply) { TakeWrite(reply, sent); });
}

void KubeLease::TakeWrite(const KubeReply& reply, Duration sent) {
  if (reply.status == 409) {
    failure_ = {};
    ReadAfter(std::exchange(conflicted_, true) ? backoff_.Next() : Duration{});
    return;
  }
  if (!Observe(reply) || !is_ours()) {
    // A note that the server will not take must not cost the Lease.
    if (reply.status == 413 || reply.status == 422) {
      note_.reset();
    }
    Fail(reply);
    return;
  }
  const bool was_held = is_held();
  held_until_ = sent + options_.duration * 2 / 3;
  if (!was_held && is_held()) {
    ++term_;
    inherited_note_ = seen_.note;
  }
  conflicted_ = false;
  failure_ = {};
  backoff_.Reset();
  pending_ = api_.After(sent + period() - SinceBoot(), [this] { Write(); });
}

// False unless the reply holds a Lease.
bool KubeLease::Observe(const KubeReply& reply) {
  std::optional<LeaseRecord> record = reply.ok() ? ReadLease(reply.body, options_.note_key) : std::nullopt;
  if (!record) {
    return false;
  }
  if (record->holder != seen_.holder || record->renew_time != seen_.renew_time) {
    seen_expires_ = SinceBoot() + (record->duration > Duration{} ? record->duration : options_.duration);
  }
  // Our note is older than that of whoever has led since.
  if (is_ours() && record->holder != options_.identity) {
    note_.reset();
  }
  seen_ = *std::move(record);
  may_be_ours_ = is_ours();
  if (!is_ours()) {
    held_until_ = {};
  }
  return true;
}

void KubeLease::ReadAfter(Duration pause) {
  pending_ = api_.After(pause, [this] { Read(); });
}

void KubeLease::Fail(KubeReply reply) {
  failure_ = reply.ok() ? KubeReply{.problem = "the answer is not the Lease that was asked for"} : std::move(reply);
  ReadAfter(std::max(backoff_.Next(), is_held() ? std::min(failure_.retry_after, period()) : failure_.retry_after));
}

bool KubeLease::is_ours() const { return seen_.holder == options_.identity; }

Duration KubeLease::period() const { return options_.duration * 2 / 15; }

KubeCall KubeLease::Call(const char* method, std::string body) const {
  const std::string name = std::string_view(method) == "POST" ? "" : "/" + ForUrl(options_.name);
  // A holder gives up on an answer while there is still time to read and renew.
  const Duration timeout = options_.duration / 3;
  return {.method = method,
          .path = fmt::format("/apis/coordination.k8s.io/v1/namespaces/{}/leases{}", ForUrl(options_.name_space), name),
          .body = std::move(body),
          .timeout = is_held() ? timeout : std::max(timeout, kLeastContenderTimeout)};
}

LeaseRecord KubeLease::Renewed() const {
  LeaseRecord record = seen_;
  record.holder = options_.identity;
  record.duration = options_.duration;
  record.renew_time = MicroTimeNow();
  if (is_ours()) {
    record.note = note_.value_or(seen_.note);
  } else {
    record.acquire_time = record.renew_time;
    record.transitions += seen_.object.empty() ? 0 : 1;
  }
  return record;
}

}  // namespace unidle
