#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "base/http_loop.h"
#include "base/http_server.h"
#include "base/input_limits.h"
#include "test_socket.h"

namespace unidle {
namespace {

using Strings = std::vector<std::string>;

constexpr Duration kPatience = std::chrono::seconds{30};

HttpPage Page(std::string_view path) {
  if (path == "/lines") {
    return {.body = "one\n\nthree"};
  }
  if (path == "/long") {
    return {.body = "one\n" + std::string(16 * limits::kMib + 1, 'x') + "\nthree\n"};
  }
  return {.status = path == "/missing" ? 404 : 200, .body = std::string(path)};
}

HttpOutcome Await(HttpLoop& loop, HttpRequest request) {
  std::optional<HttpOutcome> result;
  request.done = [&](HttpOutcome outcome) { result = std::move(outcome); };
  loop.Start(std::move(request));
  while (!result) {
    loop.Poll(kPatience);
  }
  return *result;
}

class Http : public testing::Test {
 protected:
  std::string Ask(std::string_view request) const {
    const Socket client;
    client.Connect(*server_);
    client.Write(request);
    return client.Read();
  }

  HttpRequest Stream(std::string path) {
    return {.path = std::move(path),
            .began = [this] { seen_.emplace_back("began"); },
            .line = [this](std::string_view line) { seen_.emplace_back(line); }};
  }

  std::unique_ptr<HttpServer> server_ = HttpServer::Listen("0", Page).value();
  std::unique_ptr<HttpLoop> loop_ = HttpLoop::Create("http://" + server_->address(), {}).value();
  Strings seen_;
};

TEST_F(Http, ServerRefusesBadAndTakenAddresses) {
  for (const char* address : {"", ":80", "65536", "-1", "localhost:80", "127.0.0.1", "::1:80", "[127.0.0.1]:80"}) {
    const auto server = HttpServer::Listen(address, Page);
    ASSERT_FALSE(server) << address;
    EXPECT_EQ(server.error().kind, ErrorKind::kInput);
    EXPECT_TRUE(server.error().message.contains("IP:PORT"));
  }
  EXPECT_EQ(HttpServer::Listen(server_->address(), Page).error().kind, ErrorKind::kExternal);
}

TEST_F(Http, ServerTakesItsPortAgainAtOnce) {
  const std::string address = server_->address();
  EXPECT_TRUE(address.starts_with("127.0.0.1:"));
  EXPECT_TRUE(Ask("GET /a?b=c HTTP/1.0\r\n\r\n").ends_with("\r\n\r\n/a"));
  server_.reset();
  EXPECT_TRUE(HttpServer::Listen(address, Page));
}

TEST_F(Http, ServerAnswersHeadWithALengthAndNoBody) {
  const std::string answer = Ask("HEAD /abc HTTP/1.1\r\n\r\n");
  EXPECT_TRUE(answer.contains("Content-Length: 4\r\n"));
  EXPECT_TRUE(answer.ends_with("\r\n\r\n"));
}

TEST_F(Http, ServerRefusesWhatItDoesNotServe) {
  const auto status = [&](const std::string& request) { return Ask(request).substr(9, 3); };
  const std::string filler(5000, 'x');
  EXPECT_EQ(status("POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}"), "405");
  EXPECT_EQ(status("GET / HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}"), "413");
  EXPECT_EQ(status("GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"), "413");
  EXPECT_EQ(status("GET / HTTP/1.1\r\nA: " + filler + "\r\n\r\n"), "200");
  EXPECT_EQ(status("GET / HTTP/1.1\r\nA: " + filler + filler + "\r\n\r\n"), "431");
  EXPECT_EQ(status("GET /" + filler + " HTTP/1.1\r\nA: " + filler + "\r\n\r\n"), "431");
  EXPECT_EQ(status("hello\r\n\r\n"), "400");
}

TEST_F(Http, ServerAnswersDespiteSilentClients) {
  const std::array<Socket, 100> silent;
  for (const Socket& client : silent) {
    client.Connect(*server_);
  }
  EXPECT_EQ(Await(*loop_, {.path = "/healthz"}).status, 200);
  EXPECT_EQ(silent.front().Read(), "");
}

TEST_F(Http, LoopGivesEachRequestItsOwnReply) {
  int left = 40;
  for (int i = 0; i < 40; ++i) {
    const std::string path = "/" + std::to_string(i);
    loop_->Start({.path = path, .done = [&left, path](const HttpOutcome& outcome) {
                    EXPECT_EQ(outcome.body, path);
                    --left;
                  }});
  }
  while (left > 0) {
    loop_->Poll(kPatience);
  }
  EXPECT_EQ(Await(*loop_, {.method = "PUT", .path = "/", .body = "{}"}).status, 405);
  EXPECT_EQ(Await(*loop_, {.path = "/"}).status, 200);
}

TEST_F(Http, LoopStreamsOnlyA200) {
  EXPECT_EQ(Await(*loop_, Stream("/missing")).body, "/missing");
  EXPECT_EQ(Await(*loop_, Stream("/lines")).status, 200);
  EXPECT_EQ(seen_, (Strings{"began", "one", "", "three"}));
}

TEST_F(Http, LoopAbandonsAnOverlongLine) {
  const HttpOutcome outcome = Await(*loop_, Stream("/long"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(outcome.too_large);
  EXPECT_EQ(seen_, (Strings{"began", "one"}));
}

TEST_F(Http, LoopLetsACallbackCancelItsOwnRequest) {
  HttpLoop::Id id = 0;
  id = loop_->Start({.path = "/lines",
                     .line =
                         [&](std::string_view line) {
                           loop_->Cancel(id);
                           seen_.emplace_back(line);
                         },
                     .done = [&](const HttpOutcome& /*outcome*/) { seen_.emplace_back("done"); }});
  while (seen_.empty()) {
    loop_->Poll(kPatience);
  }
  Await(*loop_, {.path = "/"});
  EXPECT_EQ(seen_, Strings{"one"});
}

TEST_F(Http, LoopRunsTimersInOrderUnlessCancelled) {
  loop_->After({}, [&] { seen_.emplace_back("first"); });
  loop_->Cancel(loop_->After({}, [&] { seen_.emplace_back("cancelled"); }));
  loop_->After(Duration::max(), [&] { seen_.emplace_back("never"); });
  loop_->After(Duration{2}, [&] { seen_.emplace_back("second"); });
  while (seen_.size() < 2) {
    loop_->Poll(Duration::max());
  }
  EXPECT_EQ(seen_, (Strings{"first", "second"}));
}

TEST_F(Http, LoopRefusesBadOptions) {
  EXPECT_FALSE(HttpLoop::Create(server_->address(), {}));
  EXPECT_FALSE(loop_->SetOptions({.bearer_token = "a\r\nb"}));
  EXPECT_EQ(Await(*loop_, {.path = "/"}).status, 200);
}

TEST_F(Http, LoopReachesAServerUnderAnotherName) {
  EXPECT_TRUE(loop_->SetOptions({.server_name = "localhost"}));
  EXPECT_EQ(Await(*loop_, {.path = "/a"}).body, "/a");
}

TEST_F(Http, LoopWithholdsALineThatWasCutOff) {
  const Socket listener;
  const auto loop = HttpLoop::Create(listener.Listen(), {}).value();
  const std::jthread peer([&] {
    const Socket connection = listener.Accept();
    connection.Read("\r\n\r\n");
    connection.Write("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\none\ntw");
  });
  EXPECT_EQ(Await(*loop, Stream("/")).status, 0);
  EXPECT_EQ(seen_, (Strings{"began", "one"}));
}

TEST_F(Http, LoopKeepsItsConnectionAndSendsNoWriteTwice) {
  const Socket listener;
  const auto loop = HttpLoop::Create(listener.Listen(), {.bearer_token = "old"}).value();
  std::jthread peer([&] {
    {
      const Socket connection = listener.Accept();
      seen_.push_back(connection.Read("\r\n\r\n"));
      connection.Write("HTTP/1.1 429 Busy\r\nRetry-After: 7\r\nContent-Length: 0\r\n\r\n");
      seen_.push_back(connection.Read("{}"));
    }
    seen_.push_back(listener.Accept().Read("{}"));
  });
  EXPECT_EQ(Await(*loop, {.path = "/"}).retry_after, std::chrono::seconds{7});
  EXPECT_TRUE(loop->SetOptions({.bearer_token = "new"}));
  EXPECT_EQ(Await(*loop, {.method = "POST", .path = "/", .body = "{}"}).status, 0);
  peer.join();
  EXPECT_TRUE(seen_[0].contains("Bearer old"));
  EXPECT_TRUE(seen_[1].contains("Bearer new"));
  EXPECT_EQ(seen_[2], "");
}

}  // namespace
}  // namespace unidle
