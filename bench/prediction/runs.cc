#include "runs.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <stdexcept>

#include "base/amounts.h"
#include "base/csv.h"
#include "base/file.h"
#include "base/text.h"
#include "formats/plan/readers.h"
#include "predict/errors.h"
#include "predict/serving.h"
#include "predict/step_time.h"
#include "predict/training_memory.h"

namespace unidle::bench {
namespace {

using predict::Constants;
using predict::Layout;
using predict::Recipe;
using predict::Recompute;

template <typename T>
T Must(Result<T> result) {
  return result ? std::move(*result) : throw std::runtime_error(result.error().message);
}

struct Row {
  std::map<std::string, std::string> cells;
  std::string line;

  const std::string& operator[](const char* column) const { return cells.at(column); }
  [[nodiscard]] double Number(const char* column) const { return ParseNumber(cells.at(column)).value_or(0); }
  [[nodiscard]] int Whole(const char* column) const { return static_cast<int>(Number(column)); }
};

std::vector<Row> ReadRows(const std::string& path) {
  Input input = Must(Input::Open(path));
  std::vector<std::string> header;
  std::vector<std::string> cells;
  SplitCsv(input.NextLine().value_or(""), ',', header);
  std::vector<Row> rows;
  while (const auto line = input.NextLine()) {
    SplitCsv(*line, ',', cells);
    rows.push_back({.line = std::string(*line)});
    for (std::size_t i = 0; i < header.size(); ++i) {
      rows.back().cells[header[i]] = cells.at(i);
    }
  }
  return rows;
}

const Network& Parsed(const std::string& config) {
  static std::map<std::string, Network> networks;
  if (!networks.contains(config)) {
    Input input = Must(Input::FromBytes(config, "config"));
    networks[config] = Must(ReadModelConfig(input));
  }
  return networks[config];
}

// `more` holds keys that the table's source states elsewhere.
const Network& ShapeOf(const Row& row, const std::string& type, const std::string& more = "") {
  return Parsed(fmt::format(
      R"({{"model_type": "{}", "num_hidden_layers": {}, "hidden_size": {}, "num_attention_heads": {},
          "num_key_value_heads": {}, "intermediate_size": {}, "vocab_size": {}, "max_position_embeddings": {},
          "tie_word_embeddings": {} {}}})",
      type, row["layers"], row["hidden"], row["heads"], row["kv_heads"], row["ffn"], row["vocab"], row["seq_len"],
      row["tied_embeddings"] != "0", more));
}

predict::Machine MachineOf(const std::string& name, int gpus) {
  const GpuModel* gpu = MatchGpu(name, BundledGpus()).model;
  if (gpu == nullptr) {
    throw std::runtime_error("unknown GPU " + name);
  }
  return {gpu, gpus, 8, predict::UsualNetworkBytesPerSecond(*gpu, 8)};
}

struct Setup {
  const Network& network;
  predict::Machine machine;
  Recipe recipe;
  Layout layout;

  Setup(const Row& row, const Network& shape, std::string_view framework, const std::string& gpu = "")
      : network(shape), machine(MachineOf(gpu.empty() ? row["gpu"] : gpu, row.Whole("gpus"))) {
    recipe.framework = *std::ranges::find(predict::Frameworks(), framework, &predict::Framework::name);
    recipe.sequence = row.Number("seq_len");
  }

  void Batch(int micro_batch, int global_batch) {
    layout.dp = machine.gpus / (layout.tp * layout.pp * layout.cp);
    layout.micro_batch = micro_batch;
    layout.accumulation = std::max(1, global_batch / (micro_batch * layout.dp));
    layout.sequence_parallel |= recipe.framework.sequence_parallel && layout.tp > 1;
  }

  [[nodiscard]] predict::StepTime Step(const Constants& constants) const {
    return TimeStep({network, recipe, layout}, machine, constants);
  }
  [[nodiscard]] TimedRun Timed(const Row& row, double step_s) const {
    return {[*this](const Constants& constants) { return Step(constants).Total(); }, step_s, "", row.line,
            Step({}).IsOverheadBound() ? "step, bound by overheads" : "step"};
  }
  [[nodiscard]] TimedRun TimedByRate(const Row& row, double tokens_per_s) const {
    return Timed(row, layout.GlobalBatch() * recipe.sequence / tokens_per_s);
  }

  [[nodiscard]] SizedRun Sized(const Row& row, double predict::Peaks::* kind, double gibibytes) const {
    const predict::Job job{network, recipe, layout};
    const predict::Footprint memory =
        Fit(TraceTraining(job, RoughTrainingPeak(job).stage), recipe.allocator, *machine.gpu, ContextBytes(layout));
    return {memory.peaks.*kind,
            gibibytes > 0 ? std::optional(gibibytes * kGibibyte) : std::nullopt,
            memory.fits,
            predict::HasMargin(memory),
            true,
            row.line,
            memory.Device() / memory.capacity};
  }
};

void Nanotron(const std::string& folder, Tables& tables) {
  TimeTable one{"nanotron", "nanotron, one node"};
  TimeTable more{"nanotron", "nanotron, several nodes"};
  MemoryTable allocated{"nanotron, read as allocated", false};
  MemoryTable reserved{"nanotron, read as reserved"};
  for (const Row& row : ReadRows(folder + "/nanotron-ultrascale.csv")) {
    if (row.Whole("pp") > row.Whole("layers")) {
      continue;
    }
    Setup setup(row, ShapeOf(row, "llama"), "nanotron");
    setup.layout = {.tp = row.Whole("tp"), .pp = row.Whole("pp"), .zero = row.Whole("zero_stage")};
    setup.Batch(row.Whole("micro_batch"), row.Whole("global_batch"));
    reserved.runs.push_back(setup.Sized(row, &predict::Peaks::reserved, row.Number("peak_mem_gb")));
    reserved.runs.back().ran = row["outcome"] == "ok";
    if (row["outcome"] == "ok") {
      allocated.runs.push_back(setup.Sized(row, &predict::Peaks::allocated, row.Number("peak_mem_gb")));
      TimedRun run = setup.TimedByRate(row, row.Number("tokens_per_s_per_gpu") * row.Number("gpus"));
      run.group = row["model"] + " " + row["gpus"] + " " + row["global_batch"];
      (row.Whole("gpus") > 8 ? more : one).runs.push_back(run);
    }
  }
  tables.times.insert(tables.times.end(), {one, more});
  tables.memories.insert(tables.memories.end(), {allocated, reserved});
}

void Foundry(const std::string& folder, Tables& tables) {
  TimeTable times{"llm-foundry", "LLM Foundry, FSDP"};
  MemoryTable memory{"LLM Foundry"};
  for (const Row& row : ReadRows(folder + "/llm-foundry-mpt.csv")) {
    // As a stock GPT-2 with the usual kernel: the table states neither dropout nor kernel.
    Setup setup(row, ShapeOf(row, "gpt2"), "pytorch");
    setup.recipe.precision = row["precision"].contains("fp8") ? NumberType::kFp8 : NumberType::kBf16;
    setup.layout = {.zero = row["sharding"] == "FULL_SHARD" ? 3 : 2,
                    .recompute = row["act_ckpt"] == "True" ? Recompute::kFull : Recompute::kNone};
    setup.Batch(row.Whole("micro_batch"), row.Whole("global_batch"));
    times.runs.push_back(setup.TimedByRate(row, row.Number("tokens_per_s")));
    memory.runs.push_back(setup.Sized(row, &predict::Peaks::reserved, 0));
  }
  tables.times.push_back(times);
  tables.memories.push_back(memory);
}

void Megatron(const std::string& folder, Tables& tables) {
  TimeTable times{"megatron", "Megatron-LM"};
  MemoryTable memory{"Megatron-LM"};
  for (const Row& row : ReadRows(folder + "/megatron-korthikanti.csv")) {
    Setup setup(row, ShapeOf(row, "gpt2"), "megatron");
    setup.recipe.precision = NumberType::kFp16;
    setup.recipe.attention = predict::Attention::kEager;
    setup.layout = {.tp = row.Whole("tp"),
                    .pp = row.Whole("pp"),
                    .interleave = row.Whole("pp_interleave"),
                    .sequence_parallel = row["sequence_parallel"] == "1",
                    .recompute = row["act_ckpt"] == "full" ? Recompute::kFull : Recompute::kSelective};
    setup.Batch(row.Whole("micro_batch"), row.Whole("global_batch"));
    times.runs.push_back(setup.Timed(row, row.Number("step_s")));
    memory.runs.push_back(setup.Sized(row, &predict::Peaks::reserved, 0));
  }
  tables.times.push_back(times);
  tables.memories.push_back(memory);
}

void Titan(const std::string& folder, Tables& tables) {
  TimeTable times{"torchtitan", "torchtitan"};
  MemoryTable memory{"torchtitan, reserved"};
  for (const Row& row : ReadRows(folder + "/torchtitan-llama3.csv")) {
    Setup setup(row, ShapeOf(row, "llama"), "torchtitan");
    setup.recipe.precision = row["precision"] == "float8" ? NumberType::kFp8 : NumberType::kBf16;
    setup.recipe.compiled = row["compile"] == "1";
    // Until 2025 its trainer left the loss out of the compilation.
    setup.recipe.loss = row["table"] == "h200" ? predict::Loss::kFused : predict::Loss::kFp32;
    setup.layout = {.tp = row.Whole("tp"),
                    .pp = row.Whole("pp"),
                    .cp = row.Whole("cp"),
                    .zero = 3,
                    .interleave = row["pp_schedule"].starts_with("Interleaved") ? 2 : 1,
                    .recompute = row["act_ckpt"] == "full" ? Recompute::kFull : Recompute::kSelective};
    // Its pipeline cuts the local batch into as many micro-batches as there are stages.
    setup.Batch(row.Whole("local_batch") / row.Whole("pp"), row.Whole("local_batch") * row.Whole("fsdp"));
    times.runs.push_back(setup.TimedByRate(row, row.Number("tokens_per_s_per_gpu") * row.Number("gpus")));
    memory.runs.push_back(setup.Sized(row, &predict::Peaks::reserved, row.Number("peak_mem_gib")));
  }
  tables.times.push_back(times);
  tables.memories.push_back(memory);
}

void Tune(const std::string& folder, Tables& tables) {
  std::array times{TimeTable{"torchtune", "torchtune, options stated"},
                   TimeTable{"torchtune", "torchtune, options guessed", {}, false}};
  std::array memories{MemoryTable{"torchtune, options stated"}, MemoryTable{"torchtune, options guessed", false}};
  for (const Row& row : ReadRows(folder + "/torchtune-finetune.csv")) {
    if (row["packed"] == "0" || row["cpu_offload"] == "1") {
      continue;
    }
    // An option that is not stated is taken to be on, as in its single-device recipes.
    const auto on = [&](const char* option) { return row[option] != "0"; };
    Setup setup(row, ShapeOf(row, "llama"), "torchtune", row["gpu"] == "A100" ? "A100 80GB" : "");
    Recipe& recipe = setup.recipe;
    recipe.method = static_cast<predict::Method>(std::ranges::find(predict::kMethodNames, row["method"]) -
                                                 predict::kMethodNames.begin());
    recipe.compiled = on("compile");
    recipe.loss = on("chunked_ce") ? predict::Loss::kChunked : predict::Loss::kFp32;
    recipe.optimizer_in_backward = on("opt_in_bwd");
    recipe.optimizer = on("adamw8bit") ? predict::Optimizer::kAdamW8Bit : predict::Optimizer::kAdamW;
    setup.layout = {.zero = row.Whole("gpus") > 1 ? 3 : 0,
                    .recompute = on("act_ckpt") ? Recompute::kFull : Recompute::kNone};
    setup.Batch(row.Whole("batch"), 0);
    const std::size_t table = row["act_ckpt"].empty() ? 1 : 0;
    times[table].runs.push_back(setup.TimedByRate(row, row.Number("tokens_per_s")));
    const double gibibytes = row.Number("peak_mem") * (row["mem_unit"] == "GB" ? 1e9 / kGibibyte : 1);
    memories[table].runs.push_back(setup.Sized(row, &predict::Peaks::allocated, gibibytes));
  }
  tables.times.insert(tables.times.end(), times.begin(), times.end());
  tables.memories.insert(tables.memories.end(), memories.begin(), memories.end());
}

void NeuSight(const std::string& folder, Tables& tables) {
  std::array times{TimeTable{"neusight", "NeuSight, training"}, TimeTable{"neusight", "NeuSight, forward only"}};
  std::array rivals{TimeTable{"", "  its own predictions, training", {}, false},
                    TimeTable{"", "  its own predictions, forward only", {}, false}};
  for (const Row& row : ReadRows(folder + "/neusight-latency.csv")) {
    const bool trains = row["mode"] == "train";
    const bool bert = row["model"].starts_with("bert");
    const bool cut = row["option"] == "tp4" || row["option"] == "pp4_1";
    std::string more =
        trains ? ""
               : R"(, "attn_pdrop": 0, "resid_pdrop": 0, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0)";
    more += bert && trains ? R"(, "architectures": ["BertForPreTraining"])" : "";
    more += row["model"].starts_with("opt") ? R"(, "activation_function": "relu")" : "";
    Setup setup(row, ShapeOf(row, bert ? "bert" : "gpt2", more), cut ? "megatron" : "transformers");
    setup.recipe.precision = NumberType::kFp32;
    setup.recipe.attention = predict::Attention::kEager;
    setup.recipe.compiled = row["option"] == "fusion";
    setup.layout = {.tp = row["option"] == "tp4" ? 4 : 1, .pp = row["option"] == "pp4_1" ? 4 : 1};
    setup.Batch(row.Whole("batch") / (row["option"] == "dp4" ? 4 : 1), 0);
    const auto predict = [setup, trains](const Constants& constants) {
      const predict::StepTime step = setup.Step(constants);
      return trains ? step.Total() - step.optimizer : step.forward;
    };
    const double measured = row.Number("step_ms") / 1e3;
    const double theirs = row.Number("neusight_predicted_ms") / 1e3;
    times[trains ? 0 : 1].runs.push_back({predict, measured, "", row.line, "step"});
    rivals[trains ? 0 : 1].runs.push_back({[theirs](const Constants&) { return theirs; }, measured});
  }
  tables.times.insert(tables.times.end(), {times[0], rivals[0], times[1], rivals[1]});
}

const Network& ServedModel(const std::string& folder, const std::string& name) {
  if (name.contains("Qwen3-32B")) {
    return Parsed(R"({"model_type": "qwen3", "num_hidden_layers": 64, "hidden_size": 5120, "num_attention_heads": 64,
                      "num_key_value_heads": 8, "intermediate_size": 25600})");
  }
  const char* file =
      name.contains("DeepSeek") ? "DeepSeek-V3" : (name.contains("70B") ? "Meta-Llama-3.1-70B" : "Meta-Llama-3.1-8B");
  return Parsed(Must(ReadWholeFile(fmt::format("{}/model-configs/{}.json", folder, file), 1 << 20)));
}

// One source, so a model is left out at a time. Rows on more than a node do not say what their batch counts.
void Serving(const std::string& folder, Tables& tables) {
  std::map<std::string, std::array<TimeTable, 2>> by_family;
  for (const Row& row : ReadRows(folder + "/aiconfigurator-inference.csv")) {
    if (row.Whole("tp_size") > 8 || row.Whole("attention_dp_size") > 1) {
      continue;
    }
    const Network& network = ServedModel(folder, row["model_path"]);
    predict::Service service{.input_tokens = row.Number("isl"), .output_tokens = row.Number("osl")};
    if (!row["precision"].empty()) {
      service.weights = row["precision"] == "fp4" ? NumberType::kFp4 : NumberType::kFp8;
      // The quantized checkpoints for TensorRT-LLM ask for an 8-bit cache.
      service.cache = row["backend"] == "trtllm" ? NumberType::kFp8 : NumberType::kBf16;
    }
    const Layout layout{.tp = row.Whole("tp_size"),
                        .ep = std::clamp(row.Whole("moe_ep_size"), 1, row.Whole("tp_size")),
                        .micro_batch = row.Whole("batch_size")};
    const predict::Machine machine = MachineOf(row["system"], layout.tp);
    const std::string family = network.type == "llama" ? "Llama" : (network.HasExperts() ? "DeepSeek" : "Qwen");
    auto& pair = by_family
                     .try_emplace(family, std::array{TimeTable{family, "Serving " + family + ", per token"},
                                                     TimeTable{family, "Serving " + family + ", first token"}})
                     .first->second;
    for (const bool first : {false, true}) {
      const auto predict = [=, &network](const Constants& constants) {
        const predict::ServingTime time = TimeServer(network, service, layout, machine, constants);
        return first ? time.first_token_s : time.per_token_s;
      };
      pair[first ? 1 : 0].runs.push_back({predict, row.Number(first ? "ttft_ms" : "tpot_ms") / 1e3, "", row.line,
                                          first ? "first token" : "per token"});
    }
  }
  for (const auto& [family, pair] : by_family) {
    tables.times.insert(tables.times.end(), pair.begin(), pair.end());
  }
}

}  // namespace

Tables ReadTables(const std::string& folder) {
  Tables tables;
  for (const auto read : {Foundry, Megatron, Titan, Tune, Nanotron, NeuSight, Serving}) {
    read(folder, tables);
  }
  return tables;
}

}  // namespace unidle::bench
