#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "base/http_parser.h"
#include "base/http_server.h"
#include "test_socket.h"

namespace unidle {
namespace {

using Progress = HttpParser::Progress;

// The body, or the status of the fault, when the request comes in pieces of this size.
std::string Parsed(std::string_view request, std::size_t piece) {
  HttpParser parser({.header_bytes = 100, .header_count = 3, .body_bytes = 10});
  std::string received;
  Progress progress = Progress::kNeedsMore;
  for (std::size_t at = 0; at < request.size() && progress == Progress::kNeedsMore; at += piece) {
    received += request.substr(at, piece);
    progress = parser.Read(received);
    progress = progress == Progress::kHeaders ? parser.Read(received) : progress;
  }
  if (progress == Progress::kWhole) {
    return "body " + parser.request().body + std::string(parser.request().Header("a"));
  }
  return progress == Progress::kFault ? std::to_string(parser.fault().status) : "unfinished";
}

TEST(HttpParser, GivesOneResultHoweverTheBytesAreCut) {
  const std::string post = "POST / HTTP/1.1\r\n";
  const std::string chunked = post + "Transfer-Encoding: chunked\r\n\r\n";
  const std::string fills = std::string(100 - post.size() - 7, 'x');
  const auto cases = std::to_array<std::pair<std::string, std::string>>({
      {post + "Content-Length: 10\r\n\r\n0123456789", "body 0123456789"},
      {post + "Content-Length: 11\r\n\r\n", "413"},
      {post + "Content-Length: -1\r\n\r\n", "400"},
      {post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", "400"},
      {post + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "400"},
      {post + "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n", "400"},
      {post + "Transfer-Encoding: gzip\r\n\r\n", "400"},
      {post + "A: 1\r\na: 2\r\nB: 3\r\n\r\n", "body 1, 2"},
      {post + "A: 1\r\nB: 2\r\nC: 3\r\nD: 4\r\n\r\n", "431"},
      {post + "B: " + fills + "\r\n\r\n", "body "},
      {post + "B: x" + fills + "\r\n\r\n", "431"},
      {chunked + "0\r\n\r\n", "body "},
      {chunked + "4;x=y\r\n0123\r\n6\r\n456789\r\n0\r\nA: trailer\r\n\r\n", "body 0123456789"},
      {chunked + "4\r\n0123\r\n7\r\n", "413"},
      {chunked + "ffffffffffffffff\r\n", "413"},
      {chunked + "z\r\n", "400"},
      {chunked + "1;" + std::string(100, 'x'), "431"},
  });
  for (const auto& [request, want] : cases) {
    for (std::size_t piece = 1; piece <= request.size(); ++piece) {
      ASSERT_EQ(Parsed(request, piece), want) << request << " in pieces of " << piece;
    }
  }
}

// The test's own thread answers, as a worker would.
class DeferredHttp : public testing::Test {
 protected:
  void Listen(HttpLimits limits) {
    limits.keep_alive = true;
    HttpService service{.limits = limits};
    service.answer = [this](const IncomingRequest& /*request*/, HttpService::Respond respond) {
      const std::scoped_lock lock(mutex_);
      asked_.push_back(std::move(respond));
      changed_.notify_one();
    };
    server_ = HttpServer::Listen("localhost:0", std::move(service)).value();
  }

  HttpService::Respond Ask(const Socket& client) {
    client.Connect(*server_);
    client.Write("GET / HTTP/1.1\r\n\r\n");
    return Next();
  }

  HttpService::Respond Next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !asked_.empty(); });
    HttpService::Respond respond = std::move(asked_.front());
    asked_.pop_front();
    return respond;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<HttpService::Respond> asked_;
  std::unique_ptr<HttpServer> server_;
  Socket first_;
  Socket second_;
};

TEST_F(DeferredHttp, OneThatIsAwaitedHoldsUpNoOtherAndHasNoDeadline) {
  Listen({.request_time = std::chrono::seconds{2}});
  const auto slow = Ask(first_);
  Ask(second_)({.body = "quick"});
  EXPECT_TRUE(second_.Read().ends_with("quick"));  // Closed for idling, so the first one's time is up too.
  first_.EndWriting();
  slow({.body = "slow"});
  EXPECT_TRUE(first_.Read().ends_with("slow"));
}

TEST_F(DeferredHttp, EachRequestGetsExactlyOneAnswer) {
  Listen({.request_time = std::chrono::minutes{1}});
  const auto respond = Ask(first_);
  respond({.body = "one"});
  first_.Read("one");
  first_.Write("GET / HTTP/1.1\r\nConnection: close\r\n\r\n");
  {
    const auto dropped = Next();
    respond({.body = "one again"});
  }
  EXPECT_TRUE(first_.Read().starts_with("HTTP/1.1 500 "));
}

TEST_F(DeferredHttp, AnAnswerMayOutliveTheServer) {
  Listen({});
  const auto respond = Ask(first_);
  server_.reset();
  respond({.body = "late"});
  EXPECT_EQ(first_.Read(), "");
}

TEST_F(DeferredHttp, NoHeaderSplitsAnAnswer) {
  Listen({});
  Ask(first_)({.content_type = "a\r\nB: 1", .body = "end", .headers = {{"C", "\r\n\r\nd"}, {"E\r\nF", "g"}}});
  EXPECT_EQ(first_.Read("end"), "HTTP/1.1 200 OK\r\nContent-Type: a  B: 1\r\nContent-Length: 3\r\nC:     d\r\n\r\nend");
}

TEST_F(DeferredHttp, AClientThatTakesNoAnswerLosesIt) {
  Listen({.answer_time = std::chrono::milliseconds{200}});
  const auto body = std::make_shared<const std::string>(std::size_t{64} << 20U, 'x');
  Ask(first_)({.shared_body = body});
  while (body.use_count() > 1) {
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  }
  EXPECT_LT(first_.Read().size(), body->size());
}

TEST_F(DeferredHttp, AFullServerClosesTheStalledAndNeverTheWaiting) {
  Listen({.connections = 2, .request_time = std::chrono::hours{1}});
  const auto respond = Ask(first_);
  second_.Connect(*server_);
  const Socket third;
  Ask(third)({.body = "third"});
  EXPECT_EQ(second_.Read(), "");
  respond({.body = "first"});
  EXPECT_TRUE(first_.Read("first").ends_with("first"));
}

TEST_F(DeferredHttp, AClientThatHasGoneGivesUpItsPlace) {
  Listen({.connections = 1});
  const auto never = Ask(Socket());
  Ask(first_)({.body = "next"});
  EXPECT_TRUE(first_.Read("next").ends_with("next"));
}

TEST(HttpAddress, OnlyLoopbackIsLoopback) {
  for (const char* address : {"80", "localhost:80", "127.0.0.1:80", "127.9.0.1:0", "[::1]:80"}) {
    EXPECT_TRUE(HttpServer::IsLoopback(address).value()) << address;
  }
  for (const char* address : {"0.0.0.0:80", "[::]:80", "1.0.0.127:80", "192.0.2.1:80"}) {
    EXPECT_FALSE(HttpServer::IsLoopback(address).value()) << address;
  }
  EXPECT_FALSE(HttpServer::IsLoopback("localhost.example.org:80").has_value());
}

}  // namespace
}  // namespace unidle
