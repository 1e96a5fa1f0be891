#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/text.h"
#include "formats/plan/figures.h"
#include "formats/plan/readers.h"

// What a dry run saw of a job.
namespace unidle {
namespace {

template <typename Names>
std::size_t IndexIn(const Names& names, std::string_view name, std::size_t otherwise) {
  const auto found = std::ranges::find(names, name);
  return found == std::ranges::end(names) ? otherwise : static_cast<std::size_t>(found - std::ranges::begin(names));
}

Operator OperatorOf(Json item) {
  constexpr auto kKinds =
      std::to_array<std::string_view>({"matmul", "convolution", "attention", "memory", "collective", "transfer"});
  constexpr auto kPhases = std::to_array<std::string_view>({"forward", "backward", "optimizer"});
  const auto size = [&](std::string_view key) { return Positive(item[key]).value_or(1); };
  return {static_cast<Operator::Kind>(IndexIn(kKinds, item["kind"].String(), 3)),
          static_cast<Operator::Phase>(IndexIn(kPhases, item["phase"].String(), 0)),
          item["name"].Text(),
          static_cast<NumberType>(IndexIn(NumberTypeNames(), item["type"].String(), 1)),
          Positive(item["flops"]).value_or(0),
          Positive(item["bytes"]).value_or(0),
          size("count"),
          size("batch"),
          size("m"),
          size("n"),
          size("k"),
          std::max(1, Count(item["ranks"])),
          item["channels_last"].IsTrue(),
          item["depthwise"].IsTrue()};
}

MemoryTrace TraceOf(Json allocations) {
  MemoryTrace trace;
  std::vector<std::pair<double, MemoryTrace::Id>> events;
  for (const Json item : allocations.Items()) {
    const auto id = static_cast<MemoryTrace::Id>(trace.tensors.size());
    trace.tensors.push_back(
        {Positive(item.At(0)).value_or(0), static_cast<MemoryPart>(IndexIn(kMemoryPartNames, item.At(1).String(), 3))});
    const double born = item.At(2).Number().value_or(0);
    events.emplace_back(born, id);
    if (const auto died = item.At(3).Number(); died > born) {
      events.emplace_back(*died, ~id);
    }
  }
  std::ranges::sort(events);
  std::ranges::transform(events, std::back_inserter(trace.events), [](const auto& event) { return event.second; });
  return trace;
}

}  // namespace

Result<Recording> ParseRecording(std::string_view text) {
  JsonParser parser;
  const Json root = UNIDLE_TRY(parser.Parse(text));
  if (root["error"].present()) {
    return InputError("the dry run failed: " + root["error"].Text());
  }
  Recording recording{Count(root["steps"]),
                      root["training"].IsTrue(),
                      std::max(1, Count(root["ranks"])),
                      root["data_parallel"].IsTrue(),
                      Positive(root["parameters"]).value_or(0),
                      Positive(root["gradient_bytes"]).value_or(0),
                      Positive(root["samples_per_step"]),
                      Positive(root["tokens_per_step"]),
                      Positive(root["steps_per_epoch"]),
                      root["allocator"].Text(),
                      TraceOf(root["allocations"])};
  std::ranges::transform(root["operators"].Items(), std::back_inserter(recording.operators), OperatorOf);
  for (const Json item : root["assumptions"].Items()) {
    recording.assumptions.push_back({item["id"].Text(), item["message"].Text()});
  }
  if (recording.steps == 0 || recording.operators.empty()) {
    return InputError("the dry run saw no whole step on the GPU");
  }
  return recording;
}

}  // namespace unidle
