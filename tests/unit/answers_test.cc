#include "server/answers.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <string>
#include <thread>

#include "server/pages.h"

namespace unidle {
namespace {

using std::chrono::minutes;

class AnswersTest : public testing::Test {
 protected:
  // The answer is the revision that it was worked out for.
  std::future<std::string> Ask(server::Answers& answers, std::int64_t revision, const std::string& key = "a") {
    const auto promise = std::make_shared<std::promise<std::string>>();
    const auto work = [this, revision] {
      ++begun_;
      open_.wait(false);
      return server::DataPage(std::to_string(revision));
    };
    answers.Ask({server::Lane::kPlan, key, {revision, {}}, work},
                [promise](const HttpPage& page) { promise->set_value(*page.shared_body); });
    return promise->get_future();
  }

  void Open(bool open) {
    open_ = open;
    open_.notify_all();
  }

  void AwaitBegun(int count) const {
    while (begun_ < count) {
      std::this_thread::yield();
    }
  }

  [[nodiscard]] int begun() const { return begun_; }

 private:
  std::atomic<int> begun_ = 0;
  std::atomic<bool> open_ = true;
};

TEST_F(AnswersTest, WorksOnceForAllAndAgainForThoseWhoAskedAfterAChange) {
  server::Answers answers({.slow = minutes{60}});
  Open(false);
  auto first = Ask(answers, 1);
  AwaitBegun(1);
  auto second = Ask(answers, 1);
  auto later = Ask(answers, 2);
  Open(true);
  EXPECT_EQ(first.get() + second.get() + later.get(), "112");
  EXPECT_EQ(Ask(answers, 2).get(), "2");
  EXPECT_EQ(begun(), 2);
}

TEST_F(AnswersTest, GivesASlowAnswerWhileItsSuccessorIsMade) {
  server::Answers answers({.slow = Duration{-1}});
  EXPECT_EQ(Ask(answers, 1).get(), "1");
  Open(false);
  EXPECT_EQ(Ask(answers, 2).get(), "1");
  Open(true);
  while (Ask(answers, 2).get() != "2") {
  }
  EXPECT_EQ(begun(), 2);
}

TEST_F(AnswersTest, GivesNoAnswerThatIsTooOld) {
  server::Answers answers({.slow = Duration{-1}, .stale = Duration{-1}});
  EXPECT_EQ(Ask(answers, 1).get(), "1");
  EXPECT_EQ(Ask(answers, 2).get(), "2");
}

TEST_F(AnswersTest, ForgetsWhatWasAskedLongestAgo) {
  server::Answers answers({.kept_bytes = 4});
  for (const char* key : {"a", "b", "a", "c", "a"}) {
    Ask(answers, 1, key).get();
  }
  EXPECT_EQ(begun(), 3);
  Ask(answers, 1, "b").get();
  EXPECT_EQ(begun(), 4);
}

}  // namespace
}  // namespace unidle
