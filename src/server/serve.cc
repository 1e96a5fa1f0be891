#include "server/serve.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>
#include <utility>

#include "base/service.h"

namespace unidle::server {
namespace {

constexpr Duration kTick = std::chrono::milliseconds{100};
constexpr Duration kForgetEvery = std::chrono::minutes{10};
constexpr Duration kLongestGoodbye = std::chrono::seconds{3};

Status Forget(const Keeping& keeping, store::Store& store) {
  return keeping.retention ? store.Forget(std::chrono::floor<std::chrono::seconds>(Now() - *keeping.retention))
                           : Status();
}

// Another process may have written, too.
Status Refresh(const store::Store& store, Board& board) {
  if (UNIDLE_TRY(store.Revision()) != board.contents().revision) {
    board.Show(UNIDLE_TRY(store.Describe()));
  }
  return {};
}

void KeepCollecting(Collector& collector, store::Store& store, Duration every, Board& board) {
  while (!IsStopping()) {
    const Time began = Now();
    Status outcome = collector.Collect(store);
    if (const Status refreshed = Refresh(store, board); outcome) {
      outcome = refreshed;
    }
    board.Report(collector.name(), outcome);
    // A source that is slow to answer is left alone for as long again.
    collector.Wait(std::max(began + every, Now() + std::min(Now() - began, every)));
  }
  if (const Status finished = collector.Finish(store); !finished) {
    Log(finished.error().message);
  }
}

void KeepHouse(const Keeping& keeping, store::Store& store, Board& board) {
  std::string last_problem;
  for (Time forgot = Now(); !IsStopping(); std::this_thread::sleep_for(kTick)) {
    Status status = Refresh(store, board);
    if (status && Now() - forgot >= std::min(kForgetEvery, keeping.retention.value_or(kForgetEvery))) {
      forgot = Now();
      status = Forget(keeping, store);
    }
    if (!status && std::exchange(last_problem, status.error().message) != status.error().message) {
      Log(last_problem);
    }
  }
}

}  // namespace

Status CollectOnce(const Keeping& keeping, store::Store& store) {
  Status first;
  for (const std::unique_ptr<Collector>& collector : keeping.collectors) {
    const Status outcome = collector->Collect(store);
    if (outcome) {
      Log("Stored a reading of " + collector->name());
    } else if (first) {
      first = ExternalError(outcome.error().message);
    } else {
      Log(outcome.error().message);
    }
  }
  UNIDLE_TRY(Forget(keeping, store));
  return first;
}

Status Serve(ApiOptions options, Listening listening, const Keeping& keeping, store::Store& store) {
  // On a full disk, what is there can still be shown.
  if (const Status forgotten = Forget(keeping, store); !forgotten) {
    Log(forgotten.error().message);
  }
  Board board;
  UNIDLE_TRY(Refresh(store, board));
  std::vector<store::Store> stores;
  for (const std::unique_ptr<Collector>& collector : keeping.collectors) {
    stores.push_back(UNIDLE_TRY(store::Store::OpenToWrite(options.store_path)));
    board.AddCollector(collector->name());
  }
  Api api(std::move(options), std::move(listening.access), board);
  HttpService service = api.Service();
  service.certificate_pem = listening.certificate_pem;
  service.key_pem = listening.key_pem;
  CatchStops();
  const std::unique_ptr<HttpServer> server = UNIDLE_TRY(HttpServer::Listen(listening.address, std::move(service)));
  Log(std::string("Serving on ") + (listening.key_pem.empty() ? "http://" : "https://") + server->address());
  api.WarmUp();

  std::atomic<std::size_t> collecting = stores.size();
  for (std::size_t i = 0; i < stores.size(); ++i) {
    std::thread([&, i] {
      KeepCollecting(*keeping.collectors[i], stores[i], keeping.every, board);
      --collecting;
    }).detach();
  }
  KeepHouse(keeping, store, board);
  for (const Time limit = Now() + kLongestGoodbye; collecting > 0 && Now() < limit;) {
    std::this_thread::sleep_for(kTick);
  }
  Log("Stopped");
  // A replay cannot be interrupted, and the store needs no closing: a write that is cut off was never acknowledged.
  std::_Exit(0);
}

}  // namespace unidle::server
