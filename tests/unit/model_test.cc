#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "formats/kubernetes/resources.h"
#include "formats/slurm/resources.h"
#include "model/host_list.h"
#include "model/price.h"
#include "model/sample_store.h"

namespace unidle {
namespace {

TEST(HostList, IsCompressedAndReadBack) {
  const std::vector<std::string> hosts{"gpu008", "gpu009", "gpu010", "gpu012", "login", "n1", "n10"};
  EXPECT_EQ(CompressHostList(hosts), "gpu[008-010,012],login,n1,n10");
  EXPECT_EQ(ExpandHostList(CompressHostList(hosts)).value(), hosts);
}

TEST(HostList, ExpandsNestedCommasAndKeepsPadding) {
  EXPECT_EQ(ExpandHostList("n[008-010,7],m2,r[1-2]x[1-2]").value(),
            (std::vector<std::string>{"n008", "n009", "n010", "n7", "m2", "r1x1", "r1x2", "r2x1", "r2x2"}));
  for (const char* list : {"n[1-999999999999]", "a[1-999]b[1-999]", "n[3-1]", "n[1", "n]", "n[a-b]"}) {
    EXPECT_FALSE(CountHosts(list)) << list;
  }
}

TEST(Gpu, FindsTheFamilyInAnySpelling) {
  const std::vector<std::pair<const char*, const char*>> cases = {{"a100_80", "a100"},
                                                                  {"NVIDIA A10", "a10"},
                                                                  {"NVIDIA-L40S", "l40s"},
                                                                  {"nvidia-l4", "l4"},
                                                                  {"Tesla V100S-PCIE-32GB", "v100s"},
                                                                  {"NVIDIA GH200 480GB", "gh200"},
                                                                  {"Tesla V100-SXM2-16GB", "v100"},
                                                                  {"A10 GPU", "a10"},
                                                                  {"rtx3090", "3090"}};
  for (const auto& [model, want] : cases) {
    EXPECT_EQ(FindGpuSpec(model)->family, want);
  }
  EXPECT_EQ(FindGpuSpec("RTX A400"), nullptr);
  EXPECT_EQ(RatedPowerW("NVIDIA H100 80GB HBM3"), 700);
}

TEST(Gpu, SharesOfACard) {
  EXPECT_EQ(FindMigProfile("nvidia_a100_3g.20gb").value().share(), kGpu * 3 / 7);
  EXPECT_EQ(FindMigProfile("2g.12gb", "NVIDIA A30").value().share(), kGpu / 2);
  EXPECT_EQ(FindMigProfile("1g.12gb", "NVIDIA H100 NVL").value().share(), kGpu / 7);
  EXPECT_FALSE(FindMigProfile("a100_80gb"));
  EXPECT_EQ(VgpuShare("NVIDIA-A16-4Q"), kGpu / 4);
  EXPECT_FALSE(VgpuShare("NVIDIA-A100-SXM4-40GB"));
}

TEST(PriceList, PrefersTheMostSpecificPrice) {
  const PriceList prices = PriceList::Parse({"a100=1.5,a100_80=2", "h100=4"}, "USD").value();
  EXPECT_EQ(prices.For("a100_80").per_gpu_hour, 2);
  EXPECT_EQ(prices.For("NVIDIA A100-SXM4-40GB").per_gpu_hour, 1.5);
  EXPECT_TRUE(prices.For("a10").assumed);
  EXPECT_FALSE(prices.For("h100").assumed);
  for (const char* entry : {"2,50", "h100=2,50", "-1", "cheap"}) {
    EXPECT_FALSE(PriceList::Parse({entry}, "USD")) << entry;
  }
}

TEST(SampleStore, GivesBackEverySampleInOrderAfterSpilling) {
  std::mt19937_64 random(7);
  SampleStore store(2000);
  std::vector<std::vector<Sample>> want(3);
  for (std::size_t track = 0; track < want.size(); ++track) {
    store.AddTrack();
  }
  for (std::int64_t i = 0; i < 30000; ++i) {
    // In order, backwards and shuffled.
    const std::array<std::int64_t, 3> times{i * 15'000, 4'000'000'000'000 - i,
                                            static_cast<std::int64_t>(random() % 100'000)};
    const std::uint32_t track = random() % 3;
    const Sample sample{Time{Duration{times[track]}}, static_cast<std::int64_t>(random() % 10'000'000'000'000),
                        static_cast<std::uint32_t>(random() % 3 * 70000)};
    store.Add(track, sample);
    want[track].push_back(sample);
  }
  for (std::uint32_t track = 0; track < want.size(); ++track) {
    std::vector<Sample> got;
    for (SampleStore::Cursor cursor(store, track); cursor.Peek() != nullptr; cursor.Pop()) {
      got.push_back(*cursor.Peek());
    }
    EXPECT_TRUE(std::ranges::is_sorted(got, {}, &Sample::time));
    std::ranges::sort(got);
    std::ranges::sort(want[track]);
    EXPECT_TRUE(got == want[track]);
  }
  EXPECT_TRUE(store.status());
}

TEST(Tres, CountsEachGpuOnce) {
  const std::vector<std::pair<const char*, double>> cases = {{"gres/gpu=4,gres/gpu:a100=4", 4},
                                                             {"gres/gpu:a=1,gres/gpu:b=2", 3},
                                                             {"gres/gpu=2K", 2048},
                                                             {"gres/gpumem=40G,gres/gpuutil=90", 0},
                                                             {"gres/gpu=2,gres/gpu:1g.5gb=1", 8.0 / 7}};
  for (const auto& [text, want] : cases) {
    EXPECT_DOUBLE_EQ(ToGpus(slurm::PhysicalGpus(slurm::ParseTres(text).value())), want) << text;
  }
  EXPECT_FALSE(slurm::ParseTres("cpu=1,gres/gpu=1+").value().has_gpus());
  EXPECT_FALSE(slurm::ParseTres("gres/gpu=-1"));
}

TEST(Gres, ReadsEveryForm) {
  const std::vector<std::pair<const char*, double>> cases = {
      {"gpu:a:2(IDX:0,3),gpu:b:2", 4}, {"gpu:8", 8},      {"(null)", 0},   {"gpu:(null):4(S:0-1)", 4},
      {"gres:gpu:a100:2", 2},          {"gres/gpu=3", 3}, {"gres/gpu", 1}, {"nvme:100,gpu:a100", 1}};
  for (const auto& [text, want] : cases) {
    EXPECT_EQ(slurm::ToTres(slurm::ParseGres(text).value(), 1).gpus(), want) << text;
  }
  EXPECT_EQ(slurm::ParseGres("gpu:l4:3(IDX:0,2-3)").value()[0].indexes, (std::vector{0, 2, 3}));
  EXPECT_EQ(slurm::ParseGres("shard:2(0/4,2/4,0/4)").value()[0].indexes, std::vector{1});
  EXPECT_FALSE(slurm::ParseGres("gpu:a100:4(S:0-"));
}

TEST(Quantity, ReadsBinaryDecimalAndExponentForms) {
  const std::vector<std::pair<const char*, double>> cases = {{"2Ki", 2048}, {"500m", 0.5}, {"100M", 1e8},
                                                             {"1e3", 1000}, {"1k", 1000},  {"1.5Gi", 1610612736}};
  for (const auto& [text, want] : cases) {
    EXPECT_DOUBLE_EQ(kubernetes::ParseQuantity(text).value(), want) << text;
  }
  for (const char* text : {"", "-1", "1GB", "many"}) {
    EXPECT_FALSE(kubernetes::ParseQuantity(text)) << text;
  }
}

}  // namespace
}  // namespace unidle
