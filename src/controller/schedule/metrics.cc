#include "controller/schedule/metrics.h"

#include <fmt/core.h>

#include "base/escape.h"
#include "live/census.h"

namespace unidle::controller {
namespace {

class Page {
 public:
  void Begin(std::string_view name, std::string_view type, std::string_view help) {
    name_ = fmt::format("unidle_scheduler_{}", name);
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
  }
  void Add(auto value, std::string_view labels = {}) {
    text_ += labels.empty() ? fmt::format("{} {}\n", name_, value) : fmt::format("{}{{{}}} {}\n", name_, labels, value);
  }
  void Add(const Histogram& histogram) { text_ += histogram.Text(name_); }
  std::string Take() { return std::move(text_); }

 private:
  std::string name_;
  std::string text_;
};

std::string Label(std::string_view name, std::string_view value) { return fmt::format("{}={}", name, ForLabel(value)); }

void AddCluster(live::Engine& engine, Page& page) {
  namespace reason = live::reason;
  std::map<std::string, std::int64_t> pending = engine.pending_by_reason();
  for (const char* name : {reason::kUnschedulable, reason::kNoSuitableNode, reason::kQueueLimit,
                           reason::kGangIncomplete, reason::kPreempting, reason::kWaitingForClaim, reason::kInvalidSpec,
                           reason::kUnsupported, reason::kSchedulerError}) {
    pending.try_emplace(name, 0);
  }
  page.Begin("pending_pods", "gauge", "Pods that wait, by reason.");
  for (const auto& [name, count] : pending) {
    page.Add(count, Label("reason", name));
  }
  const live::World& world = engine.books().world();
  std::vector<std::int64_t> too_large(world.queues.names().size());
  for (const live::Tenant* tenant : engine.books().waiting()) {
    for (auto queue = tenant->never ? world.queues.QueueOf(*tenant->pod, tenant->intent).value_or(0) : 0;
         queue != scheduling::kRootQueue; queue = world.queues.config().queues[queue].parent) {
      too_large[queue] += tenant->ask.gpus.milli();
    }
  }
  page.Begin("queue_gpus", "gauge", "GPUs that a queue holds, waits for, is guaranteed and may have.");
  for (scheduling::QueueId queue = 1; queue < world.queues.names().size(); ++queue) {
    const scheduling::QueueSpec& spec = world.queues.config().queues[queue];
    for (const auto& [state, milli] : {std::pair("held", std::optional(world.state.queues().held(queue))),
                                       {"waiting", world.state.queues().waiting(queue) + too_large[queue]},
                                       {"quota", spec.quota},
                                       {"limit", spec.limit}}) {
      if (milli && *milli < INT32_MAX) {
        page.Add(static_cast<double>(*milli) / placement::kWhole,
                 Label("queue", world.queues.names()[queue]) + "," + Label("state", state));
      }
    }
  }
  const live::Census census = TakeCensus(world);
  page.Begin("gpus", "gauge", "GPUs on nodes that are ready and not cordoned.");
  page.Add(census.allocated_gpus, Label("state", "allocated"));
  page.Add(census.gpus - census.allocated_gpus, Label("state", "free"));
  page.Begin("whole_nodes_free", "gauge", "GPU nodes that are up, with no GPU allocated.");
  page.Add(census.whole_nodes_free);
}

}  // namespace

void Histogram::Add(double seconds) {
  ++counts_[static_cast<std::size_t>(std::ranges::lower_bound(kBounds, seconds) - kBounds.begin())];
  sum_ += seconds;
}

std::string Histogram::Text(std::string_view name) const {
  std::string text;
  std::int64_t count = 0;
  for (std::size_t i = 0; i < counts_.size(); ++i) {
    count += counts_[i];
    text += fmt::format("{}_bucket{{le=\"{}\"}} {}\n", name,
                        i < kBounds.size() ? fmt::format("{}", kBounds[i]) : "+Inf", count);
  }
  return text + fmt::format("{0}_sum {1}\n{0}_count {2}\n", name, sum_, count);
}

std::string MetricsText(const Counters& counters, live::Engine* engine) {
  Page page;
  page.Begin("leader", "gauge", "1 while this replica holds the Lease.");
  page.Add(engine == nullptr ? 0 : 1);
  page.Begin("bindings_total", "counter", "Pods bound.");
  page.Add(counters.bindings);
  page.Begin("evictions_total", "counter", "Pods evicted, by cause.");
  for (const auto& [cause, count] : counters.evictions) {
    page.Add(count, Label("cause", cause));
  }
  page.Begin("kubelet_rejections_total", "counter", "Our pods that a kubelet refused.");
  page.Add(counters.rejections);
  page.Begin("binding_seconds", "histogram", "From first sight of a pod to the answer to its binding.");
  page.Add(counters.binding_seconds);
  page.Begin("cycle_seconds", "histogram", "The time that one round of decisions takes.");
  page.Add(counters.cycle_seconds);
  page.Begin("api_errors_total", "counter", "Requests that failed, by status; 0 is no answer.");
  for (const auto& [code, count] : counters.api_errors) {
    page.Add(count, Label("code", std::to_string(code)));
  }
  page.Begin("relists_total", "counter", "Lists after the first of each collection.");
  page.Add(counters.relists);
  if (engine != nullptr) {
    AddCluster(*engine, page);
  }
  return page.Take();
}

std::string MetricsText(const live::Comparison& comparison) {
  Page page;
  const auto add = [&](auto value) {
    page.Add(value(comparison.actual), Label("scheduler", "actual"));
    page.Add(value(comparison.ours), Label("scheduler", "unidle"));
  };
  page.Begin("shadow_allocated_gpus", "gauge", "GPUs that are allocated, and an estimate of those that would be.");
  add([](const auto& side) { return side.census.allocated_gpus; });
  page.Begin("shadow_whole_nodes_free", "gauge",
             "GPU nodes with no GPU allocated, and an estimate of those that would be so.");
  add([](const auto& side) { return side.census.whole_nodes_free; });
  return page.Take();
}

}  // namespace unidle::controller
