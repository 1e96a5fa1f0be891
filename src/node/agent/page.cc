#include "node/agent/page.h"

#include <fmt/core.h>

#include <cmath>
#include <iterator>
#include <vector>

#include "base/escape.h"

namespace unidle::node::agent {
namespace {

class Page {
 public:
  explicit Page(Maybe<Time> time = {})
      : ending_(time ? fmt::format(" {}\n", (*time).time_since_epoch().count()) : "\n"), has_comments_(!time) {}

  // A metric with no sample leaves no trace.
  void Begin(std::string_view name, bool is_counter, std::string_view help) {
    name_ = name;
    comments_ = has_comments_
                    ? fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, is_counter ? "counter" : "gauge")
                    : "";
  }
  void Add(std::string_view labels, double value) {
    text_ += std::exchange(comments_, {});
    fmt::format_to(std::back_inserter(text_), "{}{{{}}} {}{}", name_, labels,
                   value < 1e9 ? std::round(value * 1e6) / 1e6 : value, ending_);
  }
  void One(std::string_view name, std::string_view help, std::string_view labels, auto value) {
    Begin(name, name.ends_with("_total"), help);
    Add(labels, static_cast<double>(value));
  }
  std::string Take() { return std::move(text_); }

 private:
  std::string ending_;
  bool has_comments_;
  std::string_view name_;
  std::string comments_;
  std::string text_;
};

std::string HolderLabels(const Holder& holder) {
  if (!holder.workload.is_pod) {
    return ",hpc_job=" + ForLabel(holder.workload.id);
  }
  return fmt::format(",namespace={},pod={},pod_uid={}", ForLabel(holder.pod.space), ForLabel(holder.pod.name),
                     ForLabel(holder.workload.id));
}

// One set for each series of the device.
std::vector<std::string> LabelSets(const DeviceState& device, const std::string& hostname, bool knows_grants) {
  const DeviceSample& sample = device.sample;
  std::string common =
      fmt::format(R"(gpu="{0}",UUID={1},pci_bus_id={2},device="nvidia{0}",modelName={3})", sample.index,
                  ForLabel(sample.uuid.data()), ForLabel(sample.pci_address.data()), ForLabel(sample.model.data()));
  if (sample.instance) {
    common += fmt::format(R"(,GPU_I_PROFILE={},GPU_I_ID="{}")", ForLabel(sample.profile.data()), *sample.instance);
  }
  common += fmt::format(R"(,Hostname={},DCGM_FI_DRIVER_VERSION={},collector="unidle")", ForLabel(hostname),
                        ForLabel(sample.driver_version.data()));
  std::vector<std::string> sets;
  sets.reserve(device.holders.size() + 1);
  for (const Holder& holder : device.holders) {
    sets.push_back(common + (holder.workload.is_pod ? ",container=" + ForLabel(holder.container) : "") +
                   HolderLabels(holder));
  }
  if (sets.empty()) {
    sets.push_back(common + (knows_grants ? R"(,container="",namespace="",pod="")" : ""));
  }
  return sets;
}

}  // namespace

std::string GpuMetrics(const NodeState& state, const std::string& hostname, Maybe<Time> time) {
  std::vector<std::vector<std::string>> labels;
  labels.reserve(state.devices.size());
  for (const DeviceState& device : state.devices) {
    labels.push_back(LabelSets(device, hostname, state.knows_grants));
  }
  Page page(time);
  for (std::size_t field = 0; field < kDcgmFields.size(); ++field) {
    const DcgmFieldInfo& info = kDcgmFields[field];
    page.Begin(info.name, info.kind == DcgmFieldInfo::kCounter, info.help);
    for (std::size_t i = 0; i < labels.size(); ++i) {
      const std::optional<double> value = state.devices[i].sample.values.all[field];
      for (std::size_t set = 0; value && set < labels[i].size(); ++set) {
        page.Add(labels[i][set], *value);
      }
    }
  }
  return page.Take();
}

std::string AgentMetrics(const NodeState& state, const Health& health, const std::string& hostname) {
  const std::string host = "Hostname=" + ForLabel(hostname);
  Page page;
  const auto each_card = [&](std::string_view name, std::string_view help, const auto& add) {
    page.Begin(name, name.ends_with("_total"), help);
    for (const CardState& card : state.cards) {
      add(card, fmt::format(R"({},gpu="{}",UUID={})", host, card.index, ForLabel(card.uuid)));
    }
  };
  each_card("unidle_agent_gpu_info", "A GPU that was read in the latest sample; minor is N of /dev/nvidiaN.",
            [&](const CardState& card, const std::string& labels) {
              if (card.is_up) {
                page.Add(fmt::format(R"({},minor="{}")", labels, card.minor ? std::to_string(*card.minor) : ""), 1);
              }
            });
  each_card("unidle_agent_gpu_up", "Whether a GPU that the agent knows of was read in the latest sample.",
            [&](const CardState& card, const std::string& labels) { page.Add(labels, card.is_up ? 1 : 0); });
  each_card("unidle_agent_unattributed_processes", "Processes on the GPU that are in no job or pod.",
            [&](const CardState& card, const std::string& labels) {
              if (card.unattributed) {
                page.Add(labels, *card.unattributed);
              }
            });
  each_card("unidle_agent_xid_errors_total", "Xid errors since the agent started.",
            [&](const CardState& card, const std::string& labels) {
              if (card.xids) {
                page.Add(labels, static_cast<double>(*card.xids));
              }
            });
  each_card("unidle_agent_last_xid", "The code of the GPU's last Xid error, kept when the GPU is lost.",
            [&](const CardState& card, const std::string& labels) {
              if (card.last_xid > 0) {
                page.Add(labels, card.last_xid);
              }
            });
  page.Begin("unidle_agent_job_cpu_seconds_total", true, "CPU time of a whole job or pod on this node.");
  for (const auto& [holder, seconds] : state.cpu_seconds) {
    page.Add(host + HolderLabels(holder), seconds);
  }
  if (health.last_sample) {
    page.One("unidle_agent_last_sample_timestamp_seconds", "When the latest sample read its first GPU.", host,
             EpochSeconds(*health.last_sample));
  }
  page.One("unidle_agent_driver_up", "Whether any GPU was read in the latest sample.", host, !state.devices.empty());
  page.One("unidle_agent_paused", "Whether the pause file keeps the agent off the driver.", host, health.is_paused);
  page.One("unidle_agent_reader_starts_total", "Processes started to call NVML.", host, health.driver.starts);
  page.One("unidle_agent_reader_timeouts_total", "Times that NVML did not answer.", host, health.driver.timeouts);
  page.One("unidle_agent_stuck_readers", "Readers that were killed and are still in the driver.", host,
           health.driver.stuck);
  page.One("unidle_agent_write_errors_total", "Failed writes to the output folder.", host, health.write_errors);
  return page.Take();
}

}  // namespace unidle::node::agent
