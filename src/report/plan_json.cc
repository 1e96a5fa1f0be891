#include <algorithm>
#include <array>
#include <cmath>

#include "report/json_values.h"
#include "report/plan_parts.h"

namespace unidle {
namespace {

using json::Number;
using json::Out;
using json::TextIf;
using predict::Option;
using predict::Range;

Out RangeOf(const Range& range, double times = 1) {
  return {{"low", Number(range.low * times)},
          {"expected", Number(range.expected * times)},
          {"high", Number(range.high * times)}};
}

Out RangeOf(double value, predict::Spread error) { return RangeOf({error.low, 1, error.high}, value); }

Out MemoryOf(const Option& option) {
  const predict::Footprint& memory = option.estimate.memory;
  const auto whole = [](double bytes) { return Number(std::round(bytes)); };
  Out out = {{"allocated", whole(memory.peaks.allocated)}, {"reserved", whole(memory.peaks.reserved)}};
  for (std::size_t i = 0; i < kMemoryPartNames.size(); ++i) {
    out[std::string(kMemoryPartNames[i])] = whole(memory.peaks.parts[i]);
  }
  out["context"] = whole(memory.context);
  out["device"] = whole(memory.Device());
  out["device_low"] = whole(plan::DeviceBytes(option).low);
  out["device_high"] = whole(plan::DeviceBytes(option).high);
  out["capacity"] = whole(memory.capacity);
  return out;
}

Out ServedOf(const Option& option) {
  const predict::Served& served = *option.estimate.served;
  const predict::ServingTime& time = served.time;
  const auto& slice = served.slice;
  const bool generates = time.per_token_s > 0;
  return {{"batch", option.estimate.layout.micro_batch},
          {"largest_batch", Number(served.memory.LargestBatch())},
          {"kv_cache_bytes_per_request", json::NumberIf(generates, served.memory.cache_per_request)},
          {"ttft_s", RangeOf(time.first_token_s, generates ? predict::kFirstTokenError : predict::kPerTokenError)},
          {"ttft_alone_s", Number(time.first_token_alone_s)},
          {"tpot_s", generates ? RangeOf(time.per_token_s, predict::kPerTokenError) : Out(nullptr)},
          {"requests_per_s", Number(time.requests_per_s)},
          {"mbu_percent", json::Percent(time.bandwidth_share)},
          {"load_s", Number(time.load_s)},
          {"gpu_fraction", Number(served.fraction)},
          {"mig", slice ? Out{{"profile", slice->profile},
                              {"batch", slice->batch},
                              {"ttft_s", Number(slice->time.first_token_s)},
                              {"tpot_s", json::NumberIf(generates, slice->time.per_token_s)}}
                        : Out(nullptr)}};
}

Out OfferOf(const Offer& offer) {
  return {{"provider", offer.provider},
          {"instance", TextIf(offer.instance)},
          {"gpu_name", TextIf(offer.gpu_name)},
          {"region", TextIf(offer.region)},
          {"country", TextIf(offer.country)},
          {"partition", TextIf(offer.partition)},
          {"spot", offer.spot},
          {"price_assumed", offer.price_assumed}};
}

void AddLayout(const PlanView& view, const Option& option, Out& out) {
  const predict::Layout& layout = option.estimate.layout;
  const bool trains = std::holds_alternative<predict::Training>(view.request.workload);
  const bool cut = !std::holds_alternative<predict::DryRun>(view.request.workload);
  const auto when = [](bool known, const Out& value) { return known ? value : Out(nullptr); };
  out["dp"] = layout.dp;
  out["tp"] = when(cut, layout.tp);
  out["pp"] = when(cut, layout.pp);
  out["cp"] = when(trains, layout.cp);
  out["ep"] = when(cut, layout.ep);
  out["zero"] = when(trains, layout.zero);
  out["micro_batch"] = when(trains, layout.micro_batch);
  out["accumulation"] = when(trains, layout.accumulation);
  out["global_batch"] = when(trains, static_cast<std::int64_t>(layout.GlobalBatch()));
  out["recompute"] = when(trains, predict::kRecomputeNames[static_cast<std::size_t>(layout.recompute)]);
  out["sequence_parallel"] = when(trains, layout.sequence_parallel);
  out["interleave"] = when(trains, layout.interleave);
  out["stages"] = when(trains, layout.stages);
  out["precision"] = option.estimate.precision ? Out(NameOf(*option.estimate.precision)) : Out(nullptr);
}

void AddSpeed(const PlanView& view, const Option& option, Out& out) {
  const predict::StepTime& step = option.estimate.step;
  const bool steps = !option.estimate.served;
  out["step_s"] = json::NumberIf(steps, step.Total());
  out["step_range_s"] = steps ? RangeOf(step.Total(), option.estimate.time_error) : Out(nullptr);
  out["step_parts_s"] = steps
                            ? Out{{"forward", Number(step.forward)},     {"backward", Number(step.backward)},
                                  {"optimizer", Number(step.optimizer)}, {"communication", Number(step.communication)},
                                  {"bubble", Number(step.bubble)},       {"host", Number(step.host)}}
                            : Out(nullptr);
  out["tokens_per_s"] = Number(plan::PerSecond(option, TokensPerWork(view.request)));
  out["samples_per_s"] = Number(plan::PerSecond(option, SamplesPerWork(view.request)));
  out["mfu_percent"] = json::Percent(plan::Mfu(option));
  out["communication_percent"] = json::NumberIf(steps, 100 * step.communication / step.Total());
  out["serving"] = steps ? Out(nullptr) : ServedOf(option);
}

Out OptionOf(const PlanView& view, const Option& option) {
  Out out = {{"gpu", option.offer.gpu->name},
             {"gpus", option.gpus},
             {"nodes", option.nodes},
             {"fits", option.estimate.memory.fits},
             {"fits_with_margin", option.estimate.has_margin},
             {"on_frontier", option.on_frontier}};
  AddLayout(view, option, out);
  out["memory_bytes"] = MemoryOf(option);
  AddSpeed(view, option, out);
  const bool is_total = view.request.work.has_value();
  const double times = plan::BasisOf(view).times;
  out["run_s"] = is_total ? RangeOf(option.seconds) : Out(nullptr);
  out["cost"] = is_total ? RangeOf(option.cost) : Out(nullptr);
  out["basis_s"] = RangeOf(option.seconds, times);
  out["basis_cost"] = RangeOf(option.cost, times);
  out["price_per_hour"] = Number(option.price_per_hour);
  out["egress_cost"] = json::NumberIf(is_total, option.egress_cost);
  out["spot"] = option.spot ? Out{{"checkpoint_interval_s", Number(option.spot->interval_s)},
                                  {"checkpoint_s", Number(option.spot->checkpoint_s)},
                                  {"mean_time_to_loss_s", Number(option.spot->mean_time_to_loss_s)},
                                  {"overhead_percent", json::Percent(option.spot->slowdown - 1)}}
                            : Out(nullptr);
  out["offer"] = OfferOf(option.offer);
  out["cpus_per_node"] = Number(option.cpus_per_node);
  out["host_memory_bytes_per_node"] = Number(std::floor(option.host_bytes_per_node));
  return out;
}

}  // namespace

std::string JsonReport(const PlanView& view) {
  const predict::Request& request = view.request;
  const auto* training = std::get_if<predict::Training>(&request.workload);
  const auto* serving = std::get_if<predict::Serving>(&request.workload);
  const Network* network =
      training != nullptr ? &training->network : (serving != nullptr ? &serving->network : nullptr);
  const auto& calibration = request.calibration;
  Out out = {
      {"schema", 1},
      {"kind", "plan"},
      {"workload", std::array{"training", "serving", "dry_run"}[request.workload.index()]},
      {"model", TextIf(view.model)},
      {"model_type", network != nullptr ? Out(network->type) : Out(nullptr)},
      {"command", view.command.empty() ? Out(nullptr) : Out(view.command)},
      {"parameters", std::llround(std::min(ParametersOf(request), 1e18))},
      {"active_parameters", network != nullptr ? Number(network->ActiveParameters()) : Out(nullptr)},
      {"seq_len", training != nullptr ? Out(std::llround(training->recipe.sequence)) : Out(nullptr)},
      {"allocator", TextIf(view.allocator)},
      {"headline", plan::Headline(view)},
      {"currency", view.currency},
      {"basis", plan::BasisOf(view).name},
      {"regions", request.places.words()},
      {"calibration", calibration ? Out{{"time_factor", Number(calibration->time)},
                                        {"memory_factor", json::NumberIf(calibration->run.allocated_bytes.has_value(),
                                                                         calibration->memory)}}
                                  : Out(nullptr)}};
  out["options"] = out["rejected"] = out["remedies"] = out["assumptions"] = Out::array();
  for (const Option& option : view.plan.options) {
    out["options"].push_back(OptionOf(view, option));
  }
  for (const predict::Loser& loser : view.plan.losers) {
    out["rejected"].push_back({{"gpu", loser.gpu->name},
                               {"reason", predict::kReasonNames[static_cast<std::size_t>(loser.refusal.reason)]},
                               {"message", plan::WhyItLost(view, loser)}});
  }
  for (const predict::Remedy& remedy : view.plan.remedies) {
    out["remedies"].push_back({{"change", remedy.flags},
                               {"gpu", remedy.option.offer.gpu->name},
                               {"gpus", remedy.option.gpus},
                               {"message", plan::RemedyText(view, remedy)},
                               {"command", plan::RemedyCommand(view, remedy)}});
  }
  for (const Assumption& assumption : plan::Assumptions(view)) {
    out["assumptions"].push_back({{"id", assumption.id}, {"message", assumption.message}});
  }
  json::AddNotes(view.notes, out);
  return json::Dump(out);
}

std::string JsonReport(std::span<const GpuModel> table) {
  Out gpus = Out::array();
  for (const GpuModel& gpu : table) {
    gpus.push_back({{"name", gpu.name},
                    {"architecture", ArchitectureNames()[static_cast<std::size_t>(gpu.architecture)]},
                    {"memory_gb", gpu.memory_gb},
                    {"memory_mib", gpu.memory_mib},
                    {"sms", gpu.sms},
                    {"fp32_tflops", gpu.fp32_tflops},
                    {"half_tflops", gpu.half_tflops},
                    {"sustained", gpu.sustained},
                    {"memory_gb_per_s", gpu.memory_gb_per_s},
                    {"link_gb_per_s", gpu.link_gb_per_s},
                    {"linked_gpus", gpu.linked_gpus},
                    {"pcie_generation", gpu.pcie_generation},
                    {"usd_per_hour", json::NumberIf(gpu.usd_per_hour > 0, gpu.usd_per_hour)},
                    {"source", gpu.source}});
  }
  return json::Dump({{"schema", 1}, {"kind", "gpu_table"}, {"gpus", gpus}});
}

}  // namespace unidle
