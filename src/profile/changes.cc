#include "profile/changes.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/amounts.h"
#include "base/plural.h"
#include "base/text.h"
#include "profile/savings.h"

namespace unidle::profile {
namespace {

const Settings& SettingsOf(const Clues& clues) {
  static const Settings none;
  return clues.process == nullptr ? none : clues.process->settings;
}

const LoaderUse* MainLoader(const Clues& clues) {
  return clues.process == nullptr ? nullptr : clues.process->MainLoader();
}

double NumberOf(const Setting& setting) { return std::clamp(ParseNumber(setting.value).value_or(0), 0.0, 1e9); }

CodeChange Try(const LoaderUse& loader, const char* name, const std::string& advice) {
  const Setting& setting = loader.settings[name];
  return At(setting.site.empty() ? loader.site : setting.site, fmt::format("{}={}; {}", name, setting.value, advice));
}

// Workers must make a batch in the time that a step takes without waiting. Twice that many absorb the slow batches.
void AddWorkerChanges(const TorchProcess& process, const LoaderUse& loader, Changes& changes) {
  const double workers = NumberOf(loader.settings["num_workers"]);
  const double working_s = std::max(process.timed_s - loader.wait_s, 0.01 * process.timed_s);
  const double needed = workers == 0 ? loader.wait_s / working_s : workers * process.timed_s / working_s;
  const auto wanted =
      static_cast<double>(std::bit_ceil(static_cast<unsigned>(std::clamp(std::ceil(2 * needed), 2.0, 32.0))));
  const double cpus = std::max(1.0, std::floor(process.cpus / process.local_world_size.value_or(1)));
  if (const double advised = std::min(wanted, std::max(cpus, 2.0)); advised > workers) {
    changes.push_back(Try(loader, "num_workers", fmt::format("try {}", advised)));
  }
  if (needed > cpus) {
    changes.push_back(
        fmt::format("Keeping up takes about {}, and this rank has {}: ask for more "
                    "(--cpus-per-task), or make a sample cheaper",
                    Plural(std::ceil(needed), "worker"), Counted(static_cast<std::size_t>(cpus), "CPU")));
  }
}

void AddLoaderChanges(const TorchProcess& process, const LoaderUse& loader, Changes& changes) {
  const bool has_workers = NumberOf(loader.settings["num_workers"]) > 0;
  const bool restarts = has_workers && loader.restart_s > 0.3 * loader.wait_s;
  if (restarts && loader.made > 2) {
    changes.push_back(
        At(loader.site,
           fmt::format("this line has made {} loaders; make one outside the loop, with persistent_workers=True",
                       FormatAmount(loader.made))));
  } else if (restarts && loader.settings.IsOff("persistent_workers")) {
    changes.push_back(Try(loader, "persistent_workers",
                          fmt::format("try True: {} of the wait is for workers to start",
                                      FormatPercent(loader.restart_s / loader.wait_s))));
  } else if (restarts) {
    changes.push_back(
        At(loader.site, "each pass waits for its first batch; make passes longer, or repeat the sampler"));
  }
  if (!has_workers || loader.restart_s < 0.7 * loader.wait_s) {
    AddWorkerChanges(process, loader, changes);
    if (has_workers && loader.slow_batches < 0.25 * loader.batches) {
      const double doubled = 2 * std::max(2.0, NumberOf(loader.settings["prefetch_factor"]));
      changes.push_back(Try(loader, "prefetch_factor", fmt::format("try {}: the waits come in bursts", doubled)));
    }
  }
}

void AddHotLines(const Clues& clues, std::string_view place, const char* advice, Changes& changes) {
  if (clues.process == nullptr) {
    return;
  }
  for (const HotLine& line : clues.process->hot_lines) {
    if (line.place == place && line.share >= 0.03 && changes.size() < 3) {
      changes.push_back(
          At(line.site, fmt::format("{} ({} of the host's time); {}", line.text, FormatPercent(line.share), advice)));
    }
  }
}

CodeChange LargerBatch(const Clues& clues) {
  const LoaderUse* loader = MainLoader(clues);
  const double size = loader == nullptr ? 0 : NumberOf(loader->settings["batch_size"]);
  if (size == 0) {
    return "Raise the batch size, so that each kernel does more; the learning rate may need to follow";
  }
  const double factor = clues.memory_share && *clues.memory_share < 0.2 ? 4 : 2;
  const double accumulated = std::round(loader->batches / std::max(1.0, clues.process->timed_steps));
  if (accumulated >= 2) {
    const double by = std::min(factor, accumulated);
    return Try(*loader, "batch_size",
               fmt::format("try {} and accumulate {} instead of {}", size * by,
                           Plural(std::round(accumulated / by), "batch"), accumulated));
  }
  return Try(*loader, "batch_size", fmt::format("try {}; the learning rate may need to follow", size * factor));
}

// A site is "FILE:LINE", perhaps with " (FUNCTION)" after it. Only the file can hold a colon.
std::optional<CodePlace> PlaceOf(const std::string& site, const std::string& advice) {
  const std::size_t colon = site.rfind(':');
  const auto line = colon == std::string::npos ? std::nullopt : ParseInteger(Cut(site.substr(colon + 1), ' ').first);
  return line > 0 && line <= INT32_MAX
             ? std::optional(CodePlace{site.substr(0, colon), static_cast<int>(*line), advice})
             : std::nullopt;
}

}  // namespace

CodeChange At(const std::string& site, const std::string& text) {
  if (site.empty() && !text.empty() && !Cut(text, ' ').first.contains('=') &&
      !ContainsAny(Cut(text, ' ').first, {".", "_"})) {
    return ToUpper(text[0]) + text.substr(1);
  }
  return site.empty() ? CodeChange(text) : CodeChange(site + ": " + text, PlaceOf(site, text));
}

std::string CommandFor(const Diagnosis& finding) {
  const std::string first = finding.changes.empty() ? "" : finding.changes[0].text;
  if (first == StageTheData().text) {
    return "unidle run --stage DATA --cache /local/scratch -- COMMAND";
  }
  if (first == DrainTheSaves().text) {
    return "unidle run --drain /local/RUN:/shared/RUN -- COMMAND";
  }
  if (finding.id == "allocator") {
    return "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True unidle run -- COMMAND";
  }
  if (finding.id == "throttling") {
    return "unidle agent --once  # on the node: temperatures, clocks and why they are held";
  }
  if (IsOneOf(finding.id, {"memory", "small_batch"}) && first != AskForHostMemory().text) {
    return "unidle plan -- COMMAND  # whether a change fits, and on which GPUs";
  }
  return "";
}

Changes ForLoader(const Clues& clues, bool has_no_workers) {
  Changes changes;
  if (clues.process != nullptr) {
    for (const LoaderUse& loader : clues.process->loaders) {
      if (loader.wait_s > 0 && (changes.empty() || clues.process->ShareOf(loader.wait_s) >= kLeastStall)) {
        AddLoaderChanges(*clues.process, loader, changes);
      }
    }
  }
  if (changes.empty()) {
    changes.push_back(At(clues.site, has_no_workers
                                         ? "num_workers=0; try DataLoader(..., num_workers=8, persistent_workers=True)"
                                         : "raise the loader's num_workers, and set persistent_workers=True"));
    changes.emplace_back(
        "If the CPUs are full, decode and augment ahead of time or on the GPU; if not, copy the data to a local disk");
  }
  return changes;
}

Changes ForCheckpoint(const Clues& clues) {
  constexpr double kAim = 0.01;
  constexpr const char* kAsync = "Or save in the background with torch.distributed.checkpoint.async_save";
  if (clues.process == nullptr || clues.process->saves.empty()) {
    return {At(clues.site, "save less often, and to a local disk first"), kAsync};
  }
  const TorchProcess& process = *clues.process;
  const SaveUse& save = process.saves.front();
  const double count = std::max(1.0, save.count);
  const double step_s = std::max(process.timed_s - save.wait_s, 0.01 * process.timed_s) / process.timed_steps;
  const double now = save.every_steps.value_or(process.timed_steps);
  const double steps = std::max(2 * now, std::ceil(save.wait_s / count / kAim / step_s / 10) * 10);
  const std::string often =
      !save.every_steps ? "once so far" : (now <= 1 ? "every step" : "every " + FormatAmount(now) + " steps");
  Changes changes{At(save.site, fmt::format("{} takes {} {}; try every {} steps ({}), which costs under 1%", save.call,
                                            FormatSeconds(save.wait_s / count), often, FormatAmount(steps),
                                            FormatSeconds(steps * step_s)))};
  if (!save.call.contains("async")) {
    changes.emplace_back(kAsync);
  }
  return changes;
}

CodeChange AskForHostMemory() { return "Ask for more (--mem), or lower the loader's num_workers and prefetch_factor"; }

CodeChange StageTheData() {
  return "Read from this node's own disk: --stage copies the data there, and fills in {staged} in the command";
}

CodeChange DrainTheSaves() {
  return "Save to this node's own disk, and have --drain move the files on in the background";
}

Changes ForCopies(const Clues& clues, bool pageable, bool to_host) {
  if (to_host) {
    return {At(clues.site, "keep results on the GPU and fetch them rarely, into pinned memory with non_blocking=True")};
  }
  Changes changes;
  if (const LoaderUse* loader = MainLoader(clues); loader != nullptr && loader->settings.IsOff("pin_memory")) {
    changes.push_back(Try(*loader, "pin_memory", "try True"));
  } else if (pageable) {
    changes.emplace_back("Copy from pinned memory: DataLoader(..., pin_memory=True), or tensor.pin_memory()");
  }
  AddHotLines(clues, "copy", "this copy blocks the host", changes);
  changes.push_back(At(clues.site, "use .to(device, non_blocking=True), and make constants on the GPU once"));
  changes.emplace_back(
      "Copy the next batch on a second stream, in its smallest type (uint8 images), and convert it on the GPU");
  return changes;
}

Changes ForCommunication(const Clues& clues, const Traffic& traffic) {
  const Settings& settings = SettingsOf(clues);
  Changes changes;
  if (traffic.through_gloo) {
    changes.push_back(At(settings["backend"].site, "backend=gloo sends GPU tensors through the host; try nccl"));
  }
  if (traffic.data_parallel) {
    changes.push_back(At(settings["data_parallel"].site,
                         "DataParallel copies the model each step; try DistributedDataParallel under torchrun"));
  }
  if (settings.IsOn("deepspeed") && clues.process->world_size == clues.process->local_world_size &&
      clues.memory_share && *clues.memory_share < 0.5) {
    changes.push_back(
        At(settings["deepspeed"].site, "DeepSpeed on one node with memory to spare; try a lower ZeRO stage"));
  }
  const std::string largest = Squash(traffic.largest);
  if (traffic.inference) {
    changes.emplace_back(
        "Split the model over fewer GPUs, keep its groups within a node, or batch more requests in a step");
  } else if (ContainsAny(largest, {"sendrecv", "alltoall"})) {
    changes.emplace_back(
        "Most of it is all-to-all or between pipeline stages: even out the shards, start the next batch's "
        "exchange early, or use more micro-batches");
  } else if (ContainsAny(largest, {"allgather", "reducescatter"})) {
    changes.push_back(At(settings["sharded"].site,
                         "most of it gathers or scatters shards: prefetch them, shard within a node only, or "
                         "raise the batch on each GPU"));
  } else {
    if (traffic.many_small) {
      changes.emplace_back(
          "Fuse the many small collectives: let DistributedDataParallel bucket the gradients, or raise bucket_cap_mb");
    } else if (traffic.little_overlap) {
      changes.emplace_back("Overlap collectives with compute: async_op=True, or DistributedDataParallel's buckets");
    }
    changes.push_back(
        At(settings["ddp"].site,
           "accumulate gradients over more batches under no_sync(), or send them as bf16 (bf16_compress_hook)"));
  }
  return changes;
}

Changes ForLaunches(const Clues& clues) {
  const Settings& settings = SettingsOf(clues);
  Changes changes{
      settings.IsOn("compiled")
          ? At(settings["compiled"].site,
               R"(torch.compile is on; try mode="reduce-overhead", and look for graph breaks)")
          : R"(Compile the model: torch.compile(model, mode="reduce-overhead") fuses kernels and uses CUDA graphs)"};
  if (clues.memory_share < 0.5) {
    changes.push_back(LargerBatch(clues));
  }
  if (clues.process != nullptr && clues.process->ShareIn("optimizer") >= 0.2 && settings.IsOff("fused_optimizer")) {
    changes.push_back(At(settings["optimizer"].site,
                         fmt::format("{} takes {} of the host's time; try fused=True", settings["optimizer"].value,
                                     FormatPercent(clues.process->ShareIn("optimizer")))));
  }
  return changes;
}

Changes ForSynchronization(const Clues& clues, bool whole_device) {
  Changes changes;
  if (whole_device) {
    changes.push_back(
        At(clues.site, "take torch.cuda.synchronize() out of the loop; if it is there only to profile, ignore this"));
    return changes;
  }
  AddHotLines(clues, "sync", "do this every 50 steps or so", changes);
  changes.push_back(
      At(clues.site, "keep sums on the GPU, and call .item(), .cpu() or print only every 50 steps or so"));
  changes.emplace_back(R"(torch.cuda.set_sync_debug_mode("warn") names each line that waits)");
  return changes;
}

Changes ForHostCode(const Clues& clues) {
  Changes changes;
  AddHotLines(clues, "own", "move it to a loader worker, a thread or the GPU", changes);
  if (changes.empty()) {
    changes.push_back(At(clues.site, "move data preparation, logging and uploads to loader workers or a thread"));
  }
  if (clues.process == nullptr && clues.site.empty()) {
    changes.emplace_back(
        "For a PyTorch script, unidle run names the lines; so does a trace recorded with with_stack=True");
  }
  return changes;
}

Changes ForAllocator() {
  return {"Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
          "Remove torch.cuda.empty_cache() from the loop, and pad batches to a few sizes so that blocks are reused"};
}

Changes ForFp32(const Clues& clues) {
  const Settings& settings = SettingsOf(clues);
  const bool old = clues.generation == 7;
  const std::string autocast = old ? R"(torch.autocast("cuda", dtype=torch.float16), with torch.amp.GradScaler("cuda"))"
                                   : R"(torch.autocast("cuda", dtype=torch.bfloat16))";
  Changes changes{
      settings.IsOn("autocast")
          ? At(settings["autocast"].site, "autocast leaves matrix work in fp32; widen it to the whole forward pass")
          : At(settings["forward"].site, "run the forward pass under " + autocast)};
  if (!old && !settings.IsOn("tf32")) {
    changes.push_back(
        At(settings["tf32"].site, R"(or keep fp32 and allow TF32: torch.set_float32_matmul_precision("high"))"));
  }
  if (const Setting& spelling = settings["deprecated_autocast"]; !spelling.value.empty()) {
    changes.push_back(
        At(spelling.site,
           R"(torch.cuda.amp is deprecated; write torch.autocast("cuda") and torch.amp.GradScaler("cuda"))"));
  }
  if (settings.IsOn("convolutions") && settings.IsOff("cudnn_benchmark")) {
    changes.push_back(At(settings["cudnn_benchmark"].site,
                         "torch.backends.cudnn.benchmark=False; try True if input sizes are fixed"));
  }
  return changes;
}

Changes ForFp64(const Clues& clues) {
  const Settings& settings = SettingsOf(clues);
  return {settings["parameter_type"].value == "float64"
              ? At(settings["optimizer"].site, "the parameters are float64; try model.float(), if the method allows")
              : "NumPy arrays arrive as float64; convert them with .float(), if the method allows"};
}

Changes ForSmallBatch(const Clues& clues) {
  Changes changes;
  if (clues.memory_share < 0.5) {
    changes.push_back(LargerBatch(clues));
  }
  changes.emplace_back(
      "If the batch cannot grow, take a smaller GPU or a MIG instance, or share this one among several runs");
  return changes;
}

Changes ForMemory(const Clues& clues) {
  const Settings& settings = SettingsOf(clues);
  Changes changes;
  if (const LoaderUse* loader = MainLoader(clues); loader != nullptr && NumberOf(loader->settings["batch_size"]) >= 2) {
    changes.push_back(Try(*loader, "batch_size",
                          fmt::format("try {}, and accumulate twice as many batches in a step",
                                      std::floor(NumberOf(loader->settings["batch_size"]) / 2))));
  }
  if (settings.IsOff("autocast") && settings["parameter_type"].value == "float32") {
    changes.push_back(
        At(settings["forward"].site, "run the forward pass under torch.autocast, which halves the activations"));
  }
  if (!settings.IsOn("activation_checkpointing")) {
    changes.emplace_back("Recompute activations with torch.utils.checkpoint, for about a third more compute");
  }
  if (clues.process != nullptr && clues.process->world_size > 1 && !settings.IsOn("sharded") &&
      !settings.IsOn("deepspeed")) {
    changes.push_back(At(settings["ddp"].site,
                         "each rank holds all weights and optimizer state; shard them with FSDP (fully_shard)"));
  }
  changes.emplace_back("Or take a GPU with more memory");
  return changes;
}

Changes ForUnusedGpus(const Clues& clues, std::size_t used, std::size_t visible) {
  if (used == 0) {
    return {SettingsOf(clues)["parameter_device"].value == "cpu"
                ? At(SettingsOf(clues)["optimizer"].site,
                     R"(the parameters are on the CPU; call model.to("cuda") first, or ask for no GPU)")
                : "Ask for no GPU, or check that the program was built with CUDA"};
  }
  return {fmt::format(
      "Ask for {} (--gres=gpu:{}), or use all {}: torchrun --nproc-per-node={} with DistributedDataParallel",
      Counted(used, "GPU"), used, visible, visible)};
}

}  // namespace unidle::profile
