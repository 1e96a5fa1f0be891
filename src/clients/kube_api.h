#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/time.h"

namespace unidle {

struct KubeCall {
  const char* method = "GET";
  std::string path;  // With its query, escaped.
  std::string body;
  const char* content_type = "application/json";
  Duration timeout = std::chrono::seconds{30};
};

constexpr const char* kMergePatch = "application/merge-patch+json";
constexpr const char* kStrategicPatch = "application/strategic-merge-patch+json";

struct KubeReply {
  int status = 0;  // 0 where there was no answer, so that the server may or may not have acted.
  std::string body;
  std::string problem;  // Unless ok(): the server's message, or why there was no answer. At most 300 characters.
  Duration retry_after{};
  bool too_large = false;  // The body, or a line of a stream, passed its limit. The status is then 0.

  [[nodiscard]] bool ok() const { return status / 100 == 2; }
  // Whether it is a disruption budget that refuses an eviction.
  [[nodiscard]] bool names_budget() const;
};

// A server's words, made fit for KubeReply::problem.
std::string ProblemText(std::string_view message);

// Many requests at once to one API server, on one thread. Callbacks run inside Poll, and may start and cancel requests.
// No write is sent twice: to try again is the caller's decision. Only a GET is repeated unasked, where a kept-alive
// connection died before any answer. Send and Stream read the credentials again when that is due, and wait for an exec
// plugin if they do.
class KubeApi {
 public:
  using Id = std::uint64_t;
  using Done = std::function<void(const KubeReply&)>;

  // As LoadKubeConnection. Makes no request.
  static Result<std::unique_ptr<KubeApi>> Connect(const std::string& kubeconfig, const std::string& context);
  KubeApi(const KubeApi&) = delete;
  KubeApi& operator=(const KubeApi&) = delete;
  ~KubeApi();

  Id Send(KubeCall call, Done done);
  // Hands each line of a 200 reply to `line` as it arrives. `began` is called once the 200 is seen.
  // `done` gets 200 if the server ended the reply, and 0 if it broke off.
  Id Stream(KubeCall call, std::function<void()> began, std::function<void(std::string_view)> line, Done done);
  Id After(Duration delay, std::function<void()> act);
  // None of its callbacks is called after this. Does nothing for what has ended.
  void Cancel(Id id);

  // Waits until something has happened, a signal has come or the time is up. What happened need not have
  // led to a callback. Requests leave only in here.
  void Poll(Duration most);
  // Polls until the reply is there. Not for use inside a callback.
  KubeReply Await(KubeCall call);

  // Whether the server has asked for a pause that is not over. Send does not heed this; its callers do.
  [[nodiscard]] bool is_throttled() const;
  [[nodiscard]] const std::string& server() const;      // For messages.
  [[nodiscard]] const std::string& name_space() const;  // The context's; may be empty.
  // By status, all but 404 and 409.
  [[nodiscard]] const std::map<int, std::int64_t>& errors() const;

 private:
  struct Parts;
  explicit KubeApi(std::unique_ptr<Parts> parts);
  std::unique_ptr<Parts> parts_;
};

}  // namespace unidle
