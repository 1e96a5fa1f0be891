#include "clients/kube_watch.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <utility>

#include "base/escape.h"
#include "base/input_limits.h"
#include "base/json_taming.h"
#include "base/text.h"

namespace unidle {
namespace {

using std::chrono::seconds;

constexpr int kPageSize = 500;
constexpr Duration kPageTime = seconds{70};  // The server gives up after 60 s.
constexpr Duration kLeastPause{100};
constexpr Duration kMostPause = seconds{3};
constexpr Duration kHealthyWatch = seconds{2};
constexpr Duration kAbsencePeriod = seconds{10};
constexpr seconds kShortestWatch{300};
constexpr Duration kAnswerTime = seconds{30};  // For a watch to begin, and to end once it has run out.
constexpr Duration kClockSlack = seconds{2};
constexpr std::size_t kKeptParserBytes = limits::kMib / 4;

template <typename Callback, typename... Arguments>
void Notify(const Callback& callback, Arguments... arguments) {
  if (callback) {
    callback(arguments...);
  }
}

// Whether the server cannot continue from the version that was asked for.
bool RefusesVersion(const KubeReply& reply) {
  return reply.status == 410 || Lower(reply.problem).contains("too large resource version") ||
         reply.body.contains("ResourceVersionTooLarge");
}

KubeReply ReadErrorEvent(Json status) {
  const std::string_view message = status["message"].String();
  const double code = status["code"].Number().value_or(0);
  const double pause_s = std::clamp(status["details"]["retryAfterSeconds"].Number().value_or(0), 0.0, 30.0);
  return {.status = code >= 400 && code < 600 ? static_cast<int>(code) : 0,
          .problem = ProblemText(message.empty() ? "the watch ended with an error" : message),
          .retry_after = DurationOf(pause_s).value_or(Duration{})};
}

}  // namespace

KubeWatch::KubeWatch(KubeApi& api, std::string path, bool optional, Handler handler)
    : api_(api),
      path_(std::move(path)),
      optional_(optional),
      handler_(std::move(handler)),
      random_(std::random_device()()),
      backoff_(kLeastPause, kMostPause) {
  path_ += path_.contains('?') ? '&' : '?';
  Continue();
}

KubeWatch::~KubeWatch() { Drop(); }

void KubeWatch::Relist() {
  current_ = false;
  ForgetVersion();
  Continue();
}

bool KubeWatch::is_current() const { return current_; }
bool KubeWatch::is_absent() const { return absent_; }
const KubeReply& KubeWatch::failure() const { return failure_; }
std::int64_t KubeWatch::relists() const { return std::max<std::int64_t>(lists_ - 1, 0); }

void KubeWatch::Drop() {
  api_.Cancel(request_);
  api_.Cancel(timer_);
  ++drops_;
  // A watch that merely opened does not end the back-off, or one that keeps ending at once would spin.
  if (open_since_ && Clock::now() - *open_since_ >= kHealthyWatch) {
    backoff_.Reset();
    hurried_ = false;
  }
  open_since_.reset();
}

void KubeWatch::ForgetVersion() {
  version_.clear();
  page_token_.clear();
  seen_tokens_.clear();
}

void KubeWatch::ContinueAfter(Duration pause) {
  Drop();
  timer_ = api_.After(pause, [this] { Continue(); });
}

void KubeWatch::Continue() {
  Drop();
  if (api_.is_throttled()) {
    current_ = current_ && absent_;
    ContinueAfter(kLeastPause);
  } else if (version_.empty()) {
    RequestPage();
  } else {
    RequestWatch();
  }
}

void KubeWatch::Fail(KubeReply reply) {
  Drop();
  vanished_ = vanished_ || reply.status == 404;
  // This is how a server that is back from a restart answers, and the pauses have grown while it was away.
  if (RefusesVersion(reply) && !std::exchange(hurried_, true)) {
    backoff_.Reset();
  }
  if (optional_ && (reply.status == 404 || reply.status == 403)) {
    // An API server that is starting denies for a moment what it has.
    missing_since_ = missing_since_.value_or(Clock::now());
    const auto doubt = std::chrono::ceil<Duration>(*missing_since_ + kAbsencePeriod - Clock::now());
    if (absent_ || lists_ == 0 || doubt <= Duration{}) {
      BecomeAbsent(std::move(reply));
      return;
    }
    ContinueAfter(std::min(backoff_.Next(), doubt));
  } else {
    if (reply.status != 429) {
      missing_since_.reset();
    }
    ContinueAfter(std::max(backoff_.Next(), reply.retry_after));
  }
  current_ = false;
  failure_ = std::move(reply);
}

// The request that was refused is the one that looks again: a collection that can be listed but not watched would
// otherwise come and go.
void KubeWatch::BecomeAbsent(KubeReply reply) {
  failure_ = reply.status == 403 ? std::move(reply) : KubeReply{};
  vanished_ = true;
  backoff_.Reset();
  ContinueAfter(kAbsencePeriod);
  const std::uint64_t drops = drops_;
  if (!std::exchange(absent_, true)) {
    BeginList();
    Notify(handler_.list_ends);
  }
  current_ = drops == drops_;
}

void KubeWatch::BeginList() {
  current_ = false;
  ++lists_;
  Notify(handler_.list_begins);
}

void KubeWatch::RequestPage() {
  const std::string rest = page_token_.empty() ? "" : "&continue=" + ForUrl(page_token_);
  request_ = api_.Send({.path = fmt::format("{}limit={}{}", path_, kPageSize, rest), .timeout = kPageTime},
                       [this](const KubeReply& reply) { TakePage(reply); });
}

void KubeWatch::TakePage(const KubeReply& reply) {
  if (reply.ok()) {
    ReadPage(ParseTamed(*parser_, reply.body).value_or(Json()));
    parser_.emplace();
    return;
  }
  // A busy server is not helped by being asked for the earlier pages again.
  if (reply.status != 429) {
    ForgetVersion();
  }
  Fail(reply);
}

void KubeWatch::ReadPage(Json page) {
  const std::string_view version = page["metadata"]["resourceVersion"].String();
  const std::string_view token = page["metadata"]["continue"].String();
  const bool is_list = !version.empty() && (page["items"].is_array() || page["kind"].String().ends_with("List"));
  if (!is_list || (!token.empty() && !seen_tokens_.emplace(token).second)) {
    ForgetVersion();
    Fail({.problem = is_list ? "the server keeps giving the same page" : "the answer is not a Kubernetes list"});
    return;
  }
  const std::uint64_t drops = drops_;
  if (page_token_.empty()) {
    absent_ = vanished_ = false;
    missing_since_.reset();
    BeginList();
  }
  for (const Json item : page["items"].Items()) {
    if (drops == drops_) {
      Notify(handler_.put, item);
    }
  }
  if (drops == drops_ && token.empty()) {
    ForgetVersion();
    version_ = version;
    Notify(handler_.list_ends);
  }
  if (drops == drops_) {
    page_token_ = token;
    Continue();
  }
}

void KubeWatch::RequestWatch() {
  const seconds length = kShortestWatch + seconds{random_.Below(kShortestWatch.count() + 1)};
  planned_end_ = Clock::now() + length;
  request_ = api_.Stream(
      {.path = fmt::format("{}watch=true&allowWatchBookmarks=true&resourceVersion={}&timeoutSeconds={}", path_,
                           ForUrl(version_), length.count()),
       .timeout = length + kAnswerTime},
      [this] { WatchBegan(); }, [this](std::string_view line) { TakeLine(line); },
      [this](const KubeReply& reply) { WatchEnded(reply); });
  timer_ = api_.After(kAnswerTime, [this] { Fail({.problem = "the server did not answer the watch"}); });
}

void KubeWatch::WatchBegan() {
  if (vanished_) {
    Relist();
    return;
  }
  api_.Cancel(timer_);
  open_since_ = Clock::now();
  missing_since_.reset();
  current_ = true;
  failure_ = {};
}

void KubeWatch::TakeLine(std::string_view line) {
  if (!Trim(line).empty()) {
    ReadEvent(ParseTamed(*parser_, line).value_or(Json()));
  }
  if (line.size() > kKeptParserBytes) {
    parser_.emplace();
  }
}

void KubeWatch::ReadEvent(Json event) {
  const std::string_view type = event["type"].String();
  const Json object = event["object"];
  const std::string_view version = object["metadata"]["resourceVersion"].String();
  if (version.empty() || !IsOneOf(type, {"ADDED", "MODIFIED", "DELETED", "BOOKMARK"})) {
    KubeReply reply = type == "ERROR" ? ReadErrorEvent(object) : KubeReply{.problem = "a watch event cannot be read"};
    // Resuming might meet the same fault for ever, and going on might lose an event.
    if (reply.status != 429) {
      ForgetVersion();
    }
    Fail(std::move(reply));
    return;
  }
  version_ = version;
  if (type != "BOOKMARK") {
    Notify(type == "DELETED" ? handler_.remove : handler_.put, object);
  }
}

void KubeWatch::WatchEnded(const KubeReply& reply) {
  if (!reply.ok()) {
    if (reply.too_large || RefusesVersion(reply)) {
      ForgetVersion();
    }
    Fail(reply);
  } else if (Clock::now() + kClockSlack < planned_end_) {
    Fail({.problem = "the server ended the watch early"});
  } else {
    Continue();
  }
}

}  // namespace unidle
