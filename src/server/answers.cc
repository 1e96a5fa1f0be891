#include "server/answers.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "server/pages.h"

namespace unidle::server {
namespace {

constexpr std::size_t kMostEntries = 2048;

HttpPage Attempt(const std::function<HttpPage()>& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    return ErrorPage({ErrorKind::kExternal, error.what()});
  }
}

// So that the thread which sends answers, and quick work, come first when processors are short.
void GiveWay(Lane lane) {
  const auto self = static_cast<id_t>(gettid());
  setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + (lane == Lane::kReplay ? 10 : 3));
}

}  // namespace

Answers::Answers(Limits limits) : limits_(limits) {
  // Two for ledgers, so that a day's need not wait for a year's.
  for (const Lane lane : {Lane::kLedger, Lane::kLedger, Lane::kReplay, Lane::kPlan}) {
    threads_.emplace_back([this, lane] { Work(lane); });
  }
}

Answers::~Answers() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) {
    thread.join();
  }
}

void Answers::Ask(Question question, HttpService::Respond respond) {
  const Clock::time_point now = Clock::now();
  std::unique_lock lock(mutex_);
  const auto at = entries_.try_emplace(std::move(question.key)).first;
  Entry& entry = at->second;
  std::deque<Entry*>& queue = queues_[static_cast<std::size_t>(question.lane)];
  const State state = question.state;
  const bool is_right = entry.page && entry.page_state >= state;
  entry.asked_at = now;
  if (is_right) {
    entry.right_at = now;
  } else if (entry.is_queued || queue.size() < limits_.waiting_questions) {
    entry.question = std::move(question);
    if (!std::exchange(entry.is_queued, true)) {
      queue.push_back(&entry);
      wake_.notify_all();
    }
  }
  std::optional<HttpPage> page;
  if (entry.page &&
      (is_right || (entry.was_slow && entry.page->status == 200 && now - entry.right_at <= limits_.stale))) {
    page = entry.page;
  } else if (entry.is_queued && entry.waiting.size() < limits_.waiting_clients) {
    entry.waiting.emplace_back(state, std::move(respond));
    return;
  } else if (!entry.is_queued) {
    entries_.erase(at);
  }
  lock.unlock();
  respond(page ? std::move(*page) : ErrorPage(503, "too much work of this kind is waiting; try again soon"));
}

void Answers::Work(Lane lane) {
  GiveWay(lane);
  std::deque<Entry*>& queue = queues_[static_cast<std::size_t>(lane)];
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [&] { return is_stopping_ || !queue.empty(); });
    if (is_stopping_) {
      return;
    }
    Entry& entry = *queue.front();
    queue.pop_front();
    const Question question = std::exchange(entry.question, {});
    lock.unlock();
    const Clock::time_point began = Clock::now();
    const HttpPage page = Attempt(question.work);
    lock.lock();
    entry.page = page.status < 500 ? std::optional(page) : std::nullopt;
    entry.page_state = question.state;
    entry.right_at = Clock::now();
    entry.was_slow = entry.right_at - began > limits_.slow;
    // Who asked after a change gets a slow answer as it is, and waits for a quick one to be made anew.
    std::vector<HttpService::Respond> answered;
    std::erase_if(entry.waiting, [&](const auto& waiting) {
      const bool is_served = entry.was_slow || waiting.first <= question.state;
      if (is_served) {
        answered.push_back(waiting.second);
      }
      return is_served;
    });
    entry.is_queued = !entry.waiting.empty();
    if (entry.is_queued) {
      queue.push_back(&entry);
    } else {
      entry.question = {};
    }
    Trim();
    lock.unlock();
    for (const HttpService::Respond& respond : answered) {
      respond(page);
    }
    lock.lock();
  }
}

// Drops the answers that were asked for longest ago.
void Answers::Trim() {
  const auto size_of = [](const auto& item) {
    const std::optional<HttpPage>& page = item.second.page;
    return item.first.size() + (page && page->shared_body ? page->shared_body->size() : 0);
  };
  std::size_t bytes = 0;
  for (const auto& item : entries_) {
    bytes += size_of(item);
  }
  while (bytes > limits_.kept_bytes || entries_.size() > kMostEntries) {
    const auto oldest = std::ranges::min_element(
        entries_, {}, [](const auto& item) { return std::pair(item.second.is_queued, item.second.asked_at); });
    if (oldest->second.is_queued) {
      return;
    }
    bytes -= size_of(*oldest);
    entries_.erase(oldest);
  }
}

}  // namespace unidle::server
