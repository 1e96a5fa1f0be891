#include "node/agent/agent.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <memory>
#include <mutex>

#include "base/http_server.h"
#include "base/service.h"
#include "node/agent/page.h"
#include "node/agent/system_files.h"

namespace unidle::node::agent {
namespace {

// In a container's own cgroup namespace, the paths in /proc would not be those of the node's tree. Elsewhere this
// changes nothing, or is not allowed.
void JoinNodesCgroupNamespace(const std::string& root) {
  if (const File space(open((root + "/proc/1/ns/cgroup").c_str(), O_RDONLY | O_CLOEXEC)); space.is_open()) {
    setns(space.descriptor(), CLONE_NEWCGROUP);
  }
}

struct Snapshot {
  Time at;
  NodeState state;
  Health health;
};

class Sampler {
 public:
  explicit Sampler(const Options& options)
      : options_(options), driver_(options.timeout), tracker_(options.interval, options.window) {
    JoinNodesCgroupNamespace(options.places.root);
  }

  Snapshot Sample() {
    const std::string& root = options_.places.root;
    // NVML lists the cards once, when it starts.
    const std::vector<std::string> on_bus = EntriesOf(root + "/proc/driver/nvidia/gpus");
    health_.is_paused = Exists(root + options_.pause_file);
    if (std::exchange(on_bus_, on_bus) != on_bus || health_.is_paused) {
      driver_.Release();
    }
    NodeState state;
    if (!health_.is_paused) {
      const std::vector<CardSample> cards = driver_.Read();
      state = tracker_.Add(Now(), cards, driver_.health().cards, Census(options_.places, options_.kubelet_folder));
    }
    health_.driver = driver_.health();
    if (!state.devices.empty()) {
      health_.last_sample = TimeOfDay() - (Now() - driver_.first_read());
    }
    return {Now(), std::move(state), health_};
  }

 private:
  const Options& options_;
  Driver driver_;
  Tracker tracker_;
  Health health_;
  std::vector<std::string> on_bus_;
};

// Where the server's thread finds the latest snapshot.
class Board {
 public:
  explicit Board(const Options& options) : options_(options), latest_(std::make_shared<Snapshot>(Snapshot{Now()})) {}

  void Post(std::shared_ptr<const Snapshot> snapshot) {
    const std::scoped_lock lock(mutex_);
    latest_.swap(snapshot);
  }

  HttpPage Answer(std::string_view path) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const Snapshot> latest = latest_;
    lock.unlock();
    const Duration age = Now() - latest->at;
    if (path == "/healthz") {
      // A restart cures no GPU, so this fails only if the agent itself is stuck.
      return age < std::chrono::minutes{10} + 60 * options_.timeout
                 ? HttpPage{.body = "ok\n"}
                 : HttpPage{.status = 503, .body = "Sampling has stopped.\n"};
    }
    if (path != "/metrics") {
      return {.status = 404, .body = "There are /metrics and /healthz.\n"};
    }
    const NodeState none;
    const NodeState& state = age <= 2 * options_.interval + options_.timeout ? latest->state : none;
    const std::string& hostname = options_.places.hostname;
    return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
            .body = GpuMetrics(state, hostname) + AgentMetrics(state, latest->health, hostname)};
  }

 private:
  const Options& options_;
  std::mutex mutex_;
  std::shared_ptr<const Snapshot> latest_;
};

std::string Summary(const Snapshot& snapshot, const Options& options) {
  if (snapshot.health.is_paused) {
    return fmt::format("paused, and off the driver, while {}{} is there", options.places.root, options.pause_file);
  }
  const std::vector<CardState>& cards = snapshot.state.cards;
  return snapshot.health.driver.failure.empty()
             ? fmt::format("reading {} of {} GPUs", std::ranges::count(cards, true, &CardState::is_up), cards.size())
             : snapshot.health.driver.failure;
}

void LogIfNew(const std::string& message, std::string& last) {
  if (std::exchange(last, message) != message && !message.empty()) {
    Log(message);
  }
}

// The next time on the beat of `period`, leaving out those that were missed or are less than `rest` away.
Time Next(Time due, Duration period, Duration rest = {}) {
  return due + period * (std::max(Now() + rest - due, Duration{}) / period + 1);
}

// A sample that came sooner after a late one would lack GPM's readings.
constexpr Duration kLeastRest{115};

}  // namespace

Status Run(const Options& options) {
  CatchStops();
  const std::string& hostname = options.places.hostname;
  std::optional<Archive> archive;
  if (!options.archive.folder.empty()) {
    archive.emplace(UNIDLE_TRY(Archive::Open(options.archive, hostname)));
    Log(fmt::format("writing to {} every {}", options.archive.folder, FormatDuration(options.window)));
  }
  Sampler sampler(options);
  Board board(options);
  std::unique_ptr<HttpServer> server;
  if (!options.listen.empty()) {
    const HttpServer::Handler handler = [&board](std::string_view path) { return board.Answer(path); };
    server = UNIDLE_TRY(HttpServer::Listen(options.listen, handler));
    Log(fmt::format("serving http://{}/metrics", server->address()));
  }
  std::string last_summary;
  std::string last_write_error;
  std::int64_t write_errors = 0;
  Time write_due = Now() + options.interval / 2;
  for (Time due = Now(); !IsStopping(); due = Next(due, options.interval, kLeastRest), SleepUntil(due)) {
    const auto snapshot = std::make_shared<Snapshot>(sampler.Sample());
    if (IsStopping()) {
      break;
    }
    snapshot->health.write_errors = write_errors;
    board.Post(snapshot);
    LogIfNew(Summary(*snapshot, options), last_summary);
    if (archive && Now() >= write_due && !snapshot->state.devices.empty()) {
      write_due = Next(write_due, options.window);
      const Time time = *snapshot->health.last_sample;
      const Status written = archive->Append(time, GpuMetrics(snapshot->state, hostname, time));
      write_errors += written ? 0 : 1;
      LogIfNew(written ? "" : written.error().message, last_write_error);
    }
  }
  return {};
}

Result<std::string> SampleOnce(const Options& options) {
  Sampler sampler(options);
  Snapshot snapshot = sampler.Sample();
  if (!snapshot.state.devices.empty()) {
    SleepUntil(Now() + options.interval);
    snapshot = sampler.Sample();
  }
  if (snapshot.state.devices.empty()) {
    return ExternalError(Summary(snapshot, options));
  }
  const std::string& hostname = options.places.hostname;
  return GpuMetrics(snapshot.state, hostname) + AgentMetrics(snapshot.state, snapshot.health, hostname);
}

}  // namespace unidle::node::agent
