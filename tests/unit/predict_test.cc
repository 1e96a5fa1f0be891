#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "formats/plan/readers.h"
#include "predict/plan.h"
#include "predict/training_memory.h"

namespace unidle::predict {
namespace {

constexpr double kMib = 1024 * 1024;

// A positive size makes a tensor, and -n frees the nth one.
MemoryTrace TraceOf(const std::vector<double>& steps) {
  MemoryTrace trace;
  for (const double step : steps) {
    step > 0 ? static_cast<void>(trace.Make(step, MemoryPart::kActivations))
             : trace.Free(static_cast<MemoryTrace::Id>(-step - 1));
  }
  return trace;
}

std::pair<double, double> PeaksOf(const std::vector<double>& steps, const char* settings = "") {
  const Peaks peaks = Replay(TraceOf(steps), AllocatorSettings::Parse(settings).value()).value();
  return {peaks.allocated, peaks.reserved};
}

TEST(Allocator, RoundsAndReservesAsPyTorchDoes) {
  EXPECT_EQ(PeaksOf({1}), std::pair(512.0, 2 * kMib));
  EXPECT_EQ(PeaksOf({kMib, kMib, 1}), std::pair(2 * kMib + 512, 4 * kMib));
  EXPECT_EQ(PeaksOf({kMib + 1, 9 * kMib}), std::pair(10 * kMib + 512, 20 * kMib));
  EXPECT_EQ(PeaksOf({10 * kMib}), std::pair(10 * kMib, 10 * kMib));
  // A rest of 1 MiB is not split off.
  EXPECT_EQ(PeaksOf({11 * kMib}), std::pair(12 * kMib, 12 * kMib));
  // The pools share nothing.
  EXPECT_EQ(PeaksOf({30 * kMib, -1, 1}).second, 32 * kMib);
}

TEST(Allocator, MergesOnlyWithinASegment) {
  EXPECT_EQ(PeaksOf({60 * kMib, -1, 20 * kMib, 20 * kMib, 20 * kMib, -2, -4, -3, 60 * kMib}).second, 60 * kMib);
  EXPECT_EQ(PeaksOf({30 * kMib, 30 * kMib, -1, -2, 60 * kMib}).second, 120 * kMib);
}

TEST(Allocator, AFullCardGivesBackWholeSegmentsOnly) {
  EXPECT_EQ(Replay(TraceOf({30 * kMib, 30 * kMib, -1, -2, 60 * kMib}), {}, 64 * kMib).value().reserved, 60 * kMib);
  const std::vector pinned{60 * kMib, -1.0, 2 * kMib, 60 * kMib};
  EXPECT_FALSE(Replay(TraceOf(pinned), {}, 100 * kMib));
  EXPECT_TRUE(Replay(TraceOf(pinned), AllocatorSettings::Parse("max_split_size_mb:32").value(), 100 * kMib));
  EXPECT_TRUE(Replay(TraceOf(pinned), AllocatorSettings::Parse("expandable_segments:True").value(), 100 * kMib));
}

Network NetworkOf(const std::string& config) {
  Input input = Input::FromBytes(config, "config").value();
  return ReadModelConfig(input).value();
}

// The search drops layouts by the sum, so the sum must not be much above the replay.
TEST(TrainingMemory, TheQuickSumFollowsTheReplay) {
  const std::vector<Network> networks = {
      NetworkOf(
          R"({"model_type": "llama", "hidden_size": 2048, "num_hidden_layers": 16, "intermediate_size": 8192, "num_key_value_heads": 8})"),
      NetworkOf(R"({"model_type": "gpt2", "n_embd": 2048, "n_layer": 16, "n_head": 16, "vocab_size": 50000})"),
      NetworkOf(
          R"({"model_type": "mixtral", "hidden_size": 1024, "num_hidden_layers": 16, "num_attention_heads": 16, "intermediate_size": 4096, "vocab_size": 32000})")};
  Random random(1);
  const auto pick = [&](int count) { return static_cast<int>(random.Below(static_cast<std::size_t>(count))); };
  for (int trial = 0; trial < 300; ++trial) {
    Recipe recipe{.framework = Frameworks()[random.Below(Frameworks().size())],
                  .method = static_cast<Method>(pick(3)),
                  .sequence = 512.0 * (1 + pick(8))};
    Layout layout{.dp = 1 << pick(4),
                  .tp = 1 << pick(3),
                  .pp = 1 << pick(3),
                  .micro_batch = 1 + pick(4),
                  .accumulation = 1 + pick(8)};
    layout.zero = pick(layout.pp > 1 ? 2 : recipe.framework.highest_zero + 1);
    layout.recompute = static_cast<Recompute>(pick(3));
    const Job job{networks[random.Below(networks.size())], recipe, layout};
    const RoughPeak rough = RoughTrainingPeak(job);
    const MemoryTrace trace = TraceTraining(job, rough.stage);
    const Peaks peaks = Replay(trace, {}).value();
    SCOPED_TRACE(trial);
    EXPECT_LE(rough.bytes, 1.02 * peaks.allocated);
    EXPECT_GE(rough.bytes, 0.8 * peaks.allocated);
    EXPECT_LE(peaks.allocated, peaks.reserved);
  }
}

TEST(Spot, TheIntervalIsTheBestOne) {
  const SpotRisk risk = RiskOf(8 * 55e9, 8, 24 * 3600);
  EXPECT_DOUBLE_EQ(risk.checkpoint_s, 60);
  // Young's first-order rule.
  EXPECT_NEAR(risk.interval_s, std::sqrt(2 * 60 * 3 * 3600), 60);
  Random random(1);
  const auto simulate = [&](double interval) {
    double work = 0;
    double clock = 0;
    for (int life = 0; life < 200'000; ++life) {
      const double length = -risk.mean_time_to_loss_s * std::log(1 - random.Uniform());
      work += interval * std::floor(std::max(0.0, length - 600) / (interval + 60));
      clock += length;
    }
    return clock / work;
  };
  EXPECT_NEAR(simulate(risk.interval_s), risk.slowdown, 0.005);
  EXPECT_GT(simulate(risk.interval_s * 2), risk.slowdown + 0.01);
  EXPECT_GT(simulate(risk.interval_s / 2), risk.slowdown + 0.01);
}

TEST(GpuTable, MatchesNamesAsTheyAreSpelt) {
  for (const auto& [name, want] : std::vector<std::pair<const char*, const char*>>{
           {"NVIDIA H100 80GB HBM3", "H100 SXM"},
           {"h100_80gb", "H100 SXM"},
           {"NVIDIA-H100-PCIe", "H100 PCIe"},
           {"H100 NVL", "H100 NVL"},
           {"nvidia-h100-mega-80gb", "H100 SXM"},
           {"A100", "A100 SXM 40GB"},
           {"a100_80", "A100 SXM 80GB"},
           {"A100-80GB-640GB", "A100 SXM 80GB"},
           {"A100-40GB-320GB", "A100 SXM 40GB"},
           {"NVIDIA A100 80GB PCIe", "A100 PCIe 80GB"},
           {"NVIDIA_A100-PCIE-40GB", "A100 PCIe 40GB"},
           {"Tesla V100-SXM2-32GB", "V100 SXM 32GB"},
           {"nvidia-tesla-t4", "T4"},
           {"RTX4090", "RTX 4090"},
           {"4090", "RTX 4090"},
           {"NVIDIA GeForce RTX 2080 Ti", "RTX 2080 Ti"},
           {"RTXA6000", "RTX A6000"},
           {"RTX-6000-Ada", "RTX 6000 Ada"},
           {"NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX PRO 6000"},
           {"NVIDIA GH200 480GB", "GH200"},
           {"B200 192GB", "B200"},
           {"AMD Instinct MI300X OAM", "MI300X"},
           {"A100 80G PCIe", "A100 PCIe 80GB"},
           {"a100-80-sxm", "A100 SXM 80GB"},
           {"H100-80GB-PCIe-NVLink", "H100 PCIe"},
           {"rtx_6000_pro", "RTX PRO 6000"},
           {"H100 96GB HBM2e 500W", "H100 96GB HBM2e"},
           {"H100 NVL 96GB", "H100 NVL"},
           {"A10G", "A10G"},
           {"L40S", "L40S"}}) {
    const GpuMatch match = MatchGpu(name, BundledGpus());
    EXPECT_EQ(match.exact ? match.model->name : "", want) << name;
  }
  for (const char* name :
       {"H100 64GB", "RTX 4070 Ti", "RTX 3060 8GB", "GH200 144G HBM3e", "RTX 4090 Laptop GPU", "TPU v5e", ""}) {
    EXPECT_FALSE(MatchGpu(name, BundledGpus()).exact) << name;
  }
  for (const GpuModel& gpu : BundledGpus()) {
    EXPECT_EQ(MatchGpu("NVIDIA " + gpu.name, BundledGpus()).model, &gpu) << gpu.name;
  }
}

TEST(Regions, APrefixDoesNotTellTheCountry) {
  for (const auto& [region, want] : std::vector<std::pair<const char*, const char*>>{{"eu-west-1", "ie"},
                                                                                     {"eu-west-2", "gb"},
                                                                                     {"eu-west-2a", "gb"},
                                                                                     {"eu-central-2", "ch"},
                                                                                     {"europe-west6-b", "ch"},
                                                                                     {"europe-west10", "de"},
                                                                                     {"eu-north1", "fi"},
                                                                                     {"eu-north2", "is"},
                                                                                     {"eu-zurich-1", "ch"},
                                                                                     {"eu-jovanovac-1", "rs"},
                                                                                     {"uk-london-1", "gb"},
                                                                                     {"FIN-03", "fi"},
                                                                                     {"ICE-01", "is"},
                                                                                     {"fr-par", "fr"},
                                                                                     {"swedencentral", "se"},
                                                                                     {"norwayeast", "no"},
                                                                                     {"EU-RO-1", "ro"},
                                                                                     {"EUR-IS-2", "is"},
                                                                                     {"US-DE-1", "us"},
                                                                                     {"us-east-1", "us"},
                                                                                     {"Poland, PL, EU", "pl"},
                                                                                     {"Dover, DE", ""},
                                                                                     {"Wilmington, DE, US", ""},
                                                                                     {"Regina, SK", ""},
                                                                                     {"se-asia-1", ""},
                                                                                     {"eu-west-9", ""},
                                                                                     {"EU", ""},
                                                                                     {"", ""}}) {
    EXPECT_EQ(CountryOf(region), want) << region;
  }
}

}  // namespace
}  // namespace unidle::predict
