#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/http_server.h"

namespace unidle::server {

// Kinds of work that do not wait for each other.
enum class Lane : std::uint8_t { kLedger, kReplay, kPlan };

struct Question {
  Lane lane = Lane::kLedger;
  std::string key;  // Equal for questions that have one answer, given the same `state`.
  // The store's revision and, where the question is about "now", the minute. Neither goes back.
  std::pair<std::int64_t, Time> state;
  std::function<HttpPage()> work;
};

// Works each answer out once, on threads of its own, however many ask for it, and keeps it.
class Answers {
 public:
  struct Limits {
    std::size_t waiting_questions = 32;  // In each lane.
    std::size_t waiting_clients = 1024;  // For one answer. Most of so many have gone.
    std::size_t kept_bytes = std::size_t{128} << 20U;
    Duration slow = std::chrono::milliseconds{200};  // An answer that took longer is given while the next is made,
    Duration stale = std::chrono::minutes{5};        // for this long after it was last known to be right.
  };

  explicit Answers(Limits limits);
  Answers(const Answers&) = delete;
  Answers& operator=(const Answers&) = delete;
  ~Answers();  // Waits for the work in hand.

  void Ask(Question question, HttpService::Respond respond);

 private:
  using Clock = std::chrono::steady_clock;
  using State = std::pair<std::int64_t, Time>;

  struct Entry {
    Question question;  // The latest.
    std::optional<HttpPage> page;
    State page_state;
    Clock::time_point right_at;
    Clock::time_point asked_at;
    bool was_slow = false;
    bool is_queued = false;  // Or being worked on.
    std::vector<std::pair<State, HttpService::Respond>> waiting;
  };

  void Work(Lane lane);
  void Trim();

  const Limits limits_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::map<std::string, Entry> entries_;
  std::array<std::deque<Entry*>, 3> queues_;
  bool is_stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace unidle::server
