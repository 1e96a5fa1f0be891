#include <algorithm>

#include "base/json.h"
#include "formats/job/readers.h"

namespace unidle {
namespace {

std::optional<double> Amount(Json value) {
  const auto number = value.Number();
  return number >= 0 && number < 1e18 ? number : std::nullopt;
}

double AmountOrZero(Json value) { return Amount(value).value_or(0); }

std::optional<int> Whole(Json value, int least) {
  const auto number = value.Number();
  return number >= least && number < INT32_MAX ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

Settings SettingsOf(Json object) {
  Settings settings;
  for (const auto& [name, setting] : object.Members()) {
    settings.entries[std::string(name)] = {setting["value"].Text(), setting["site"].Text()};
  }
  return settings;
}

void ReadSteps(Json steps, TorchProcess& process) {
  process.step_source = steps["source"].Text();
  process.steps = AmountOrZero(steps["count"]);
  process.timed_steps = AmountOrZero(steps["timed"]);
  process.timed_s = AmountOrZero(steps["timed_s"]);
  process.timed_cpu_s = AmountOrZero(steps["cpu_s"]);
  process.first_timed_at = Amount(steps["first_at"]);
  process.last_timed_at = Amount(steps["last_at"]);
  process.paused_at = Amount(steps["paused_at"]);
  process.resumed_at = Amount(steps["resumed_at"]);
  process.median_step_s = Amount(steps["median_s"]);
  process.step_before_trace_s = Amount(steps["before_trace_s"]);
  process.step_after_trace_s = Amount(steps["after_trace_s"]);
  process.skipped_steps = AmountOrZero(steps["skipped"]);
}

void ReadWaits(Json record, TorchProcess& process) {
  for (const Json loader : record["loaders"].Items()) {
    process.loaders.push_back({loader["site"].Text(), SettingsOf(loader["settings"]), AmountOrZero(loader["count"]),
                               AmountOrZero(loader["wait_s"]), AmountOrZero(loader["restart_s"]),
                               AmountOrZero(loader["slow"]), AmountOrZero(loader["steps"]),
                               AmountOrZero(loader["made"])});
  }
  for (const Json save : record["saves"].Items()) {
    process.saves.push_back({save["site"].Text(), save["call"].Text(), AmountOrZero(save["count"]),
                             AmountOrZero(save["wait_s"]), Amount(save["bytes"]), Amount(save["every"])});
  }
  std::ranges::stable_sort(process.loaders, std::greater(), &LoaderUse::wait_s);
  std::ranges::stable_sort(process.saves, std::greater(), &SaveUse::wait_s);
  const Json stacks = record["stacks"];
  process.samples = AmountOrZero(stacks["samples"]);
  for (const auto& [place, share] : stacks["places"].Members()) {
    process.places[std::string(place)] = AmountOrZero(share);
  }
  for (const Json line : stacks["lines"].Items()) {
    process.hot_lines.push_back(
        {line["site"].Text(), line["text"].Text(), line["place"].Text(), AmountOrZero(line["share"])});
  }
}

}  // namespace

Result<TorchProcess> ParseHookRecord(std::string_view text) {
  JsonParser parser;
  const Json record = UNIDLE_TRY(parser.Parse(text));
  TorchProcess process{.host = record["host"].Text(),
                       .pid = Whole(record["pid"], 0).value_or(0),
                       .rank = Whole(record["rank"], 0),
                       .world_size = Whole(record["world_size"], 1),
                       .local_world_size = Whole(record["local_world_size"], 1),
                       .torch_version = record["torch"].Text(),

                       .cpus = AmountOrZero(record["cpus"])};
  ReadSteps(record["steps"], process);
  ReadWaits(record, process);
  process.settings = SettingsOf(record["settings"]);
  const Json gpu = record["gpu"];
  process.gpu_name = gpu["name"].Text();
  process.gpu_uuids = gpu["uuids"].Texts();
  process.peak_allocated_bytes = Amount(gpu["allocated"]);
  process.peak_reserved_bytes = Amount(gpu["reserved"]);
  process.capacity_bytes = Amount(gpu["capacity"]);
  process.allocator_retries = AmountOrZero(gpu["retries"]);
  process.out_of_memory_errors = AmountOrZero(gpu["failures"]);
  process.ended_out_of_memory = gpu["failed_last"].IsTrue();
  const std::string_view state = record["trace"]["state"].String();
  if (!state.empty()) {
    process.trace = state == "written" ? TraceState::kWritten
                                       : (state == "declined" ? TraceState::kDeclined : TraceState::kPending);
  }
  process.trace_detail = record["trace"]["detail"].Text();
  process.faults = record["faults"].Texts();
  return process;
}

}  // namespace unidle
