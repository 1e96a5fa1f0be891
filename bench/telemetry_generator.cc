// Prints synthetic dcgm-exporter scrapes, one a minute, for a benchmark that would not fit on a disk.
// Usage: bench_telemetry GPUS DAYS. Every GPU runs one job a day, at 80% kernel time and 0.5 SM activity on average.

#include <fmt/core.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 3) {
    return 2;
  }
  const long gpus = std::strtol(argv[1], nullptr, 10);
  const long days = std::strtol(argv[2], nullptr, 10);
  constexpr long kEpoch = 1'767'225'600;
  constexpr std::array<const char*, 4> kValues = {"70", "0.45", "90", "0.55"};
  std::string scrape;
  for (long day = 0; day < days; ++day) {
    std::vector<std::string> series;
    for (long gpu = 0; gpu < gpus; ++gpu) {
      for (const char* metric : {"DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_PROF_SM_ACTIVE"}) {
        series.push_back(fmt::format(R"({}{{gpu="{}",UUID="GPU-{:08x}",Hostname="n{}",hpc_job="{}"}} )", metric,
                                     gpu % 8, gpu + 1, gpu / 8, day * gpus + gpu / 8 + 1));
      }
    }
    for (long minute = 0; minute < 1440; ++minute) {
      const std::string time = fmt::format(" {}\n", kEpoch + day * 86400 + minute * 60 + 30);
      scrape.clear();
      for (std::size_t i = 0; i < series.size(); ++i) {
        scrape.append(series[i]).append(kValues[i % 2 + minute % 2 * 2]).append(time);
      }
      if (std::fwrite(scrape.data(), 1, scrape.size(), stdout) != scrape.size()) {
        return 1;
      }
    }
  }
  return 0;
}
