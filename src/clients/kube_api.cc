#include "clients/kube_api.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "base/escape.h"
#include "base/http_loop.h"
#include "base/json.h"
#include "base/text.h"
#include "clients/kubeconfig.h"

namespace unidle {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Duration kReloadPeriod = std::chrono::seconds{60};
constexpr Duration kLeastReloadGap = std::chrono::seconds{1};
constexpr Duration kDefaultThrottle = std::chrono::seconds{1};
constexpr Duration kLongestPause = std::chrono::seconds{30};

std::string Message(const HttpOutcome& outcome) {
  if (outcome.status == 0) {
    return outcome.problem;
  }
  JsonParser parser;
  const Result<Json> status = parser.Parse(outcome.body);
  const std::string_view message = status ? (*status)["message"].String() : Trim(outcome.body);
  return message.empty() ? fmt::format("the server answered {}", outcome.status) : std::string(message);
}

bool HasCredentials(const HttpOptions& http) { return !http.bearer_token.empty() || !http.client_key_pem.empty(); }

}  // namespace

struct KubeApi::Parts {
  void ReloadIfDue();
  KubeReply Digest(HttpOutcome outcome, bool is_eviction);

  std::string kubeconfig;
  KubeConnection connection;
  std::string shown_server;
  std::unique_ptr<HttpLoop> loop;
  Clock::time_point loaded = Clock::now();
  bool refused = false;  // Since the credentials were loaded.
  Clock::time_point throttled_until;
  std::map<int, std::int64_t> errors;
};

void KubeApi::Parts::ReloadIfDue() {
  const auto age = Clock::now() - loaded;
  if (refused ? age < kLeastReloadGap : connection.from_exec_plugin || age < kReloadPeriod) {
    return;
  }
  Result<KubeConnection> fresh = LoadKubeConnection(kubeconfig, connection.context);
  loaded = Clock::now();
  refused = false;
  // Another server's credentials must not reach this one, and a file that is being rewritten may be empty.
  if (fresh && fresh->server == connection.server &&
      (HasCredentials(fresh->http) || !HasCredentials(connection.http)) && loop->SetOptions(fresh->http)) {
    connection.http = std::move(fresh->http);
    connection.from_exec_plugin = fresh->from_exec_plugin;
  }
}

KubeReply KubeApi::Parts::Digest(HttpOutcome outcome, bool is_eviction) {
  KubeReply reply{.status = outcome.status,
                  .retry_after = std::min(outcome.retry_after, kLongestPause),
                  .too_large = outcome.too_large};
  if (!reply.ok()) {
    reply.problem = ProblemText(Message(outcome));
  }
  reply.body = std::move(outcome.body);
  const bool is_verdict =
      reply.status == 404 || reply.status == 409 || (reply.status == 429 && is_eviction && reply.names_budget());
  if (reply.ok() || is_verdict) {
    return reply;
  }
  ++errors[reply.status];
  refused = refused || reply.status == 401;
  if (reply.status == 429) {
    reply.retry_after = std::max(reply.retry_after, kDefaultThrottle);
    throttled_until = std::max(throttled_until, Clock::now() + reply.retry_after);
  }
  return reply;
}

bool KubeReply::names_budget() const { return ContainsAny(body, {"disruption budget", "DisruptionBudget"}); }

std::string ProblemText(std::string_view message) { return Shorten(ForTerminal(message.substr(0, 2000)), 300); }

Result<std::unique_ptr<KubeApi>> KubeApi::Connect(const std::string& kubeconfig, const std::string& context) {
  auto parts = std::make_unique<Parts>();
  parts->kubeconfig = kubeconfig;
  parts->connection = UNIDLE_TRY(LoadKubeConnection(kubeconfig, context));
  parts->shown_server = DisplayUrl(parts->connection.server);
  parts->loop = UNIDLE_TRY(HttpLoop::Create(parts->connection.server, parts->connection.http));
  return std::unique_ptr<KubeApi>(new KubeApi(std::move(parts)));
}

KubeApi::KubeApi(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

KubeApi::~KubeApi() = default;

KubeApi::Id KubeApi::Send(KubeCall call, Done done) { return Stream(std::move(call), {}, {}, std::move(done)); }

KubeApi::Id KubeApi::Stream(KubeCall call, std::function<void()> began, std::function<void(std::string_view)> line,
                            Done done) {
  parts_->ReloadIfDue();
  const bool is_eviction = Cut(call.path, '?').first.ends_with("/eviction");
  auto digest = [this, is_eviction, done = std::move(done)](HttpOutcome outcome) {
    const KubeReply reply = parts_->Digest(std::move(outcome), is_eviction);
    if (done) {
      done(reply);
    }
  };
  return parts_->loop->Start({.method = call.method,
                              .path = std::move(call.path),
                              .body = std::move(call.body),
                              .content_type = call.content_type,
                              .timeout = call.timeout,
                              .began = std::move(began),
                              .line = std::move(line),
                              .done = std::move(digest)});
}

KubeApi::Id KubeApi::After(Duration delay, std::function<void()> act) {
  return parts_->loop->After(delay, std::move(act));
}

void KubeApi::Cancel(Id id) { parts_->loop->Cancel(id); }

void KubeApi::Poll(Duration most) { parts_->loop->Poll(most); }

KubeReply KubeApi::Await(KubeCall call) {
  std::optional<KubeReply> answer;
  Send(std::move(call), [&](const KubeReply& reply) { answer = reply; });
  while (!answer) {
    Poll(std::chrono::seconds{1});
  }
  return *std::move(answer);
}

bool KubeApi::is_throttled() const { return Clock::now() < parts_->throttled_until; }
const std::string& KubeApi::server() const { return parts_->shown_server; }
const std::string& KubeApi::name_space() const { return parts_->connection.name_space; }
const std::map<int, std::int64_t>& KubeApi::errors() const { return parts_->errors; }

}  // namespace unidle
