#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "formats/plan/json_document.h"
#include "formats/plan/readers.h"

namespace unidle {
namespace {

int Count(Json value) {
  const double number = value.Number().value_or(0);
  return number >= 1 && number <= 1e6 && number == std::floor(number) ? static_cast<int>(number) : 0;
}

void AddEnvironment(Json plan, Json option, Choice& choice) {
  const auto add = [&](std::string_view key, const std::string& value) {
    const std::string name = "UNIDLE_PLAN_" + Upper(key);
    if (!value.empty()) {
      choice.environment.emplace_back(name, value);
    }
  };
  if (plan["workload"].String() != "dry_run") {
    for (const std::string_view key : {"dp", "tp", "pp", "cp", "ep", "zero", "micro_batch", "accumulation",
                                       "global_batch", "recompute", "interleave", "stages", "precision"}) {
      add(key, option[key].Text());
    }
  }
  add("seq_len", plan["seq_len"].Text());
  add("batch", option["serving"]["batch"].Text());
  if (const auto interval = option["spot"]["checkpoint_interval_s"].Number()) {
    add("checkpoint_interval_s", fmt::format("{:.0f}", *interval));
  }
  if (plan["allocator"].present()) {
    choice.environment.emplace_back("PYTORCH_CUDA_ALLOC_CONF", plan["allocator"].Text());
  }
}

}  // namespace

Result<Choice> ReadChoice(const std::string& path, std::size_t number) {
  Input input = UNIDLE_TRY(Input::Open(path));
  JsonDocument document;
  const Json plan = UNIDLE_TRY(document.Read(input));
  if (plan["kind"].String() != "plan") {
    return document.Fault("", "this is not a plan; make one with unidle plan --report");
  }
  if (plan["schema"].Number() != 1) {
    return document.Fault("schema", "this plan's schema is not 1, so a later unidle wrote it");
  }
  const Json option = plan["options"].At(number - 1);
  if (!option.is_object()) {
    return document.Fault(
        "options", fmt::format("there is no option {}; the plan has {}", number, plan["options"].Items().size()));
  }
  const Json offer = option["offer"];
  Choice choice{option["gpu"].Text(),
                offer["gpu_name"].Text(),
                offer["provider"].Text(),
                offer["instance"].Text(),
                offer["region"].Text(),
                offer["partition"].Text(),
                offer["spot"].IsTrue(),
                option["fits"].IsTrue(),
                option["fits_with_margin"].IsTrue(),
                plan["workload"].String() == "serving",
                !plan["regions"].Items().empty(),
                Count(option["nodes"]),
                Count(option["gpus"]),
                Count(option["cpus_per_node"]),
                option["host_memory_bytes_per_node"].Number().value_or(0),
                option["run_s"]["high"].Number()};
  if (choice.gpu.empty() || choice.nodes == 0 || choice.gpus_per_node == 0 ||
      choice.gpus_per_node % choice.nodes != 0 || choice.cpus_per_node == 0 || choice.host_bytes_per_node <= 0 ||
      choice.host_bytes_per_node > 1e15 || choice.slowest_s.value_or(1) < 0) {
    return document.Fault(
        "options", fmt::format("option {} lacks its GPU, or its GPUs, nodes, CPUs, memory or time cannot be", number));
  }
  choice.gpus_per_node /= choice.nodes;
  choice.spawns_ranks =
      std::ranges::any_of(plan["assumptions"].Items(), [](Json one) { return one["id"].String() == "spawns_ranks"; });
  AddEnvironment(plan, option, choice);
  choice.command = plan["command"].Texts();
  return choice;
}

}  // namespace unidle
