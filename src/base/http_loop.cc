#include "base/http_loop.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/curl_multi.h"
#include "base/curl_setup.h"
#include "base/curl_transfer.h"

namespace unidle {
namespace {

using Clock = CurlMulti::Clock;

constexpr std::size_t kSpareTransfers = 128;

// The bound keeps the clock's nanoseconds from overflowing.
Clock::time_point FromNow(Duration delay) {
  return Clock::now() + std::clamp<Duration>(delay, {}, std::chrono::years{100});
}

}  // namespace

struct HttpLoop::Parts {
  void CollectFinished();
  void Deliver(Id id);
  void Recycle(std::shared_ptr<CurlTransfer> transfer);
  void RunTimers();

  std::string url;
  std::shared_ptr<CurlServer> server;
  CurlMulti multi;
  Id last_id = 0;
  std::vector<Id> news;  // Transfers that have something for their callbacks.
  // Shared with Deliver, since a callback may cancel its own request.
  std::unordered_map<Id, std::shared_ptr<CurlTransfer>> transfers;
  std::vector<std::shared_ptr<CurlTransfer>> spare;
  std::map<std::pair<Clock::time_point, Id>, std::function<void()>> timers;
  std::unordered_map<Id, Clock::time_point> timer_times;
};

void HttpLoop::Parts::CollectFinished() {
  while (const auto finished = multi.NextFinished()) {
    CurlTransfer& transfer = CurlTransfer::Of(finished->first);
    transfer.Finish(finished->second);
    news.push_back(transfer.id());
  }
}

void HttpLoop::Parts::Deliver(Id id) {
  const auto found = transfers.find(id);
  if (found == transfers.end()) {
    return;
  }
  std::shared_ptr<CurlTransfer> transfer = found->second;
  const HttpRequest& request = transfer->request();
  if (transfer->TakeBeginning() && request.began) {
    request.began();
  }
  while (transfers.contains(id)) {
    const auto line = transfer->TakeLine();
    if (!line) {
      break;
    }
    request.line(*line);
  }
  if (!transfer->has_ended() || transfers.erase(id) == 0) {
    return;
  }
  HttpOutcome outcome = transfer->TakeOutcome();
  multi.Remove(transfer->curl());
  if (request.done) {
    request.done(std::move(outcome));
  }
  Recycle(std::move(transfer));
}

void HttpLoop::Parts::Recycle(std::shared_ptr<CurlTransfer> transfer) {
  if (transfer->server() == server.get() && spare.size() < kSpareTransfers) {
    transfer->Clear();
    spare.push_back(std::move(transfer));
  }
}

void HttpLoop::Parts::RunTimers() {
  // A timer that is set in here waits for the next turn.
  const std::pair limit(Clock::now(), last_id);
  while (!timers.empty() && timers.begin()->first <= limit) {
    const auto timer = timers.extract(timers.begin());
    timer_times.erase(timer.key().second);
    if (timer.mapped()) {
      timer.mapped()();
    }
  }
}

Result<std::unique_ptr<HttpLoop>> HttpLoop::Create(const std::string& server, HttpOptions options) {
  std::unique_ptr<HttpLoop> loop(new HttpLoop(std::make_unique<Parts>()));
  if (!loop->parts_->multi.ok()) {
    return ExternalError("cannot wait for the network: too many open files, or too little memory");
  }
  loop->parts_->url = server;
  UNIDLE_TRY(loop->SetOptions(std::move(options)));
  return loop;
}

HttpLoop::HttpLoop(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

HttpLoop::~HttpLoop() {
  while (!parts_->transfers.empty()) {
    Cancel(parts_->transfers.begin()->first);
  }
}

Status HttpLoop::SetOptions(HttpOptions options) {
  UNIDLE_TRY(CheckHttpInput(parts_->url, options));
  parts_->server = std::make_shared<CurlServer>(parts_->url, std::move(options));
  parts_->spare.clear();
  return {};
}

HttpLoop::Id HttpLoop::Start(HttpRequest request) {
  Parts& parts = *parts_;
  if (parts.spare.empty()) {
    parts.spare.push_back(std::make_shared<CurlTransfer>(parts.server, parts.news));
  }
  const Id id = ++parts.last_id;
  CurlTransfer& transfer = *parts.transfers.emplace(id, std::move(parts.spare.back())).first->second;
  parts.spare.pop_back();
  transfer.Prepare(id, std::move(request));
  if (!parts.multi.Add(transfer.curl())) {
    transfer.Finish(CURLE_FAILED_INIT);
    parts.news.push_back(id);
  }
  return id;
}

HttpLoop::Id HttpLoop::After(Duration delay, std::function<void()> act) {
  const Id id = ++parts_->last_id;
  const Clock::time_point time = FromNow(delay);
  parts_->timers.emplace(std::pair(time, id), std::move(act));
  parts_->timer_times.emplace(id, time);
  return id;
}

void HttpLoop::Cancel(Id id) {
  if (const auto transfer = parts_->transfers.extract(id)) {
    parts_->multi.Remove(transfer.mapped()->curl());
  } else if (const auto timer = parts_->timer_times.extract(id)) {
    parts_->timers.erase({timer.mapped(), id});
  }
}

void HttpLoop::Poll(Duration most) {
  Parts& parts = *parts_;
  parts.multi.Advance();
  parts.CollectFinished();
  const Clock::time_point until = FromNow(parts.news.empty() ? most : Duration{});
  parts.multi.Wait(parts.timers.empty() ? until : std::min(until, parts.timers.begin()->first.first));
  parts.CollectFinished();
  for (const Id id : std::exchange(parts.news, {})) {
    parts.Deliver(id);
  }
  parts.RunTimers();
  // What the callbacks started leaves now, since the caller may be busy for a while.
  parts.multi.Advance();
}

}  // namespace unidle
