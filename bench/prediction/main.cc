// Scores the predictions of `unidle plan` on public measured runs.
//   bench_plan [FOLDER]          the shipped constants, and constants fitted without each source
//   bench_plan [FOLDER] --fit    constants fitted to all sources
//   bench_plan [FOLDER] --rows   each run's predicted over measured figure
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "base/parallel.h"
#include "runs.h"

namespace unidle::bench {
namespace {

using predict::Constants;

struct Knob {
  const char* name;
  double Constants::* value;
  double prior;  // What one would take from data sheets and microbenchmarks.
  double most;
};

constexpr auto kKnobs = std::to_array<Knob>({
    {"matmul", &Constants::matmul, 0.95, 1.05},
    {"matmul_hopper", &Constants::matmul_hopper, 0.9, 1.05},
    {"overlap_exponent", &Constants::overlap_exponent, 1.5, 4},
    {"bandwidth", &Constants::bandwidth, 0.85, 0.93},
    {"pointwise", &Constants::pointwise, 0.85, 1},
    {"attention", &Constants::attention, 0.75, 1},
    {"attention_hopper", &Constants::attention_hopper, 0.5, 1},
    {"kernel_s", &Constants::kernel_s, 4e-6, 1},
    {"host_call_s", &Constants::host_call_s, 15e-6, 1},
    {"host_collective_s", &Constants::host_collective_s, 1e-4, 1},
    {"link", &Constants::link, 0.75, 0.9},
    {"network", &Constants::network, 0.75, 0.95},
    {"congestion", &Constants::congestion, 0.1, 1},
    {"hop_s", &Constants::hop_s, 15e-6, 1},
    {"overlap_cost", &Constants::overlap_cost, 0.2, 1},
    {"straggler", &Constants::straggler, 0.015, 1},
    {"engine_step_s", &Constants::engine_step_s, 1e-3, 1},
    {"request_s", &Constants::request_s, 0.02, 1},
    {"prefills_ahead", &Constants::prefills_ahead, 1, 4},
});

// Each source weighs the same, through about 100 of its runs. A run that is off by far more than the others, as a
// broken one is, pulls little. A weak pull toward the priors holds the constants that the sources say nothing of.
double Loss(const Tables& tables, const std::string& without, const Constants& constants) {
  std::map<std::string, std::pair<double, double>> sources;
  for (const TimeTable& table : tables.times) {
    if (!table.calibrates || table.source == without) {
      continue;
    }
    const std::size_t stride = 1 + table.runs.size() / 100;
    double sum = 0;
    double count = 0;
    for (std::size_t i = 0; i < table.runs.size(); i += stride, ++count) {
      const double error = std::log(table.runs[i].predict(constants) / table.runs[i].measured);
      sum += 0.1 * std::log1p(std::hypot(error, 0.01) / 0.1);
    }
    auto& [total, parts] = sources[table.title.starts_with("Serving") ? "serving" : table.source];
    total += sum / count;
    ++parts;
  }
  double loss = 0;
  for (const auto& [name, source] : sources) {
    loss += source.first / source.second / static_cast<double>(sources.size());
  }
  for (const Knob& knob : kKnobs) {
    loss += 0.001 * std::pow(std::log(constants.*knob.value / knob.prior), 2);
  }
  return loss;
}

Constants Calibrate(const Tables& tables, const std::string& without) {
  Constants best;
  for (const Knob& knob : kKnobs) {
    best.*knob.value = knob.prior;
  }
  double least = Loss(tables, without, best);
  for (const double step : {1.3, 1.1, 1.03, 1.01}) {
    for (bool moved = true; std::exchange(moved, false);) {
      for (const Knob& knob : kKnobs) {
        for (const double factor : {step, 1 / step}) {
          Constants trial = best;
          trial.*knob.value = std::min(knob.most, best.*knob.value * factor);
          if (const double loss = Loss(tables, without, trial); loss < least - 1e-6) {
            least = loss;
            best = trial;
            moved = true;
          }
        }
      }
    }
  }
  return best;
}

double Quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double at = share * static_cast<double>(values.size() - 1);
  return std::lerp(values[static_cast<std::size_t>(at)], values[static_cast<std::size_t>(std::ceil(at))],
                   at - std::floor(at));
}

// The median and mean error, of predicted over measured.
std::string Errors(std::vector<double> ratios) {
  for (double& ratio : ratios) {
    ratio = 100 * std::abs(ratio - 1);
  }
  return fmt::format("{:.1f}% | {:.1f}%", Quantile(ratios, 0.5),
                     std::accumulate(ratios.begin(), ratios.end(), 0.0) / static_cast<double>(ratios.size()));
}

std::string Spread(const std::vector<double>& ratios) {
  return fmt::format("{:.2f} to {:.2f}", 1 / Quantile(ratios, 0.9), 1 / Quantile(ratios, 0.1));
}

std::vector<double> Ratios(const TimeTable& table, const Constants& constants) {
  std::vector<double> ratios;
  ratios.reserve(table.runs.size());
  for (const TimedRun& run : table.runs) {
    ratios.push_back(run.predict(constants) / run.measured);
  }
  return ratios;
}

// Measured over predicted, by source. Each source gives 99 of its quantiles, so that they weigh the same.
void PrintRange(const std::string& name, const std::map<std::string, std::vector<double>>& sources) {
  std::vector<double> pooled;
  for (const auto& [source, ratios] : sources) {
    for (int percent = 1; percent < 100 && ratios.size() >= 5; ++percent) {
      pooled.push_back(Quantile(ratios, percent / 100.0));
    }
  }
  fmt::print("Range for {}: {}\n", name, Spread(pooled));
}

void PrintChoices(const Tables& tables, std::map<std::string, Constants>& fitted) {
  std::map<std::string, std::vector<std::pair<double, double>>> groups;
  for (const TimeTable& table : tables.times) {
    for (const TimedRun& run : table.runs) {
      if (!run.group.empty()) {
        groups[run.group].emplace_back(run.predict(fitted[table.source]), run.measured);
      }
    }
  }
  std::vector<double> shares;
  for (const auto& [name, runs] : groups) {
    if (runs.size() >= 10) {
      const auto measured = &std::pair<double, double>::second;
      shares.push_back(std::ranges::min(runs, {}, measured).second / std::ranges::min(runs).second);
    }
  }
  fmt::print(
      "\nThe layout predicted fastest is below the best measured throughput by (median | mean) {} in {} groups.\n",
      Errors(shares), shares.size());
}

void PrintTimes(const Tables& tables) {
  std::map<std::string, Constants> fitted;
  for (const TimeTable& table : tables.times) {
    fitted[table.source];
  }
  InParallel(fitted.size(), 8, [&](std::size_t index) {
    auto& [source, constants] = *std::next(fitted.begin(), static_cast<std::ptrdiff_t>(index));
    constants = source.empty() ? constants : Calibrate(tables, source);
  });
  fmt::print("| Time | Runs | Left out: median | mean | Measured over predicted, 80% | Shipped: median | mean |\n");
  std::map<std::string, std::map<std::string, std::vector<double>>> ranges;
  for (const TimeTable& table : tables.times) {
    const std::vector<double> ratios = Ratios(table, fitted[table.source]);
    for (std::size_t i = 0; i < ratios.size() && table.calibrates; ++i) {
      ranges[table.runs[i].range][table.source].push_back(ratios[i]);
    }
    fmt::print("| {} | {} | {} | {} | {} |\n", table.title, ratios.size(), Errors(ratios), Spread(ratios),
               Errors(Ratios(table, {})));
  }
  PrintChoices(tables, fitted);
  for (const auto& [name, sources] : ranges) {
    PrintRange(name, sources);
  }
}

void PrintMemories(const Tables& tables) {
  fmt::print("\n| Memory | Runs | Median | Mean | Measured over predicted, 80% | Ran, and said not to fit |\n");
  std::string failures;
  std::map<std::string, std::vector<double>> sources;
  std::vector<double> near_limit;
  for (const MemoryTable& table : tables.memories) {
    std::vector<double> ratios;
    for (const SizedRun& run : table.runs) {
      if (run.measured && run.ran) {
        ratios.push_back(run.predicted / *run.measured);
      }
      if (run.measured && run.ran && run.fullness > 0.75 && table.sets_range) {
        near_limit.push_back(*run.measured / run.predicted);
      }
    }
    if (table.sets_range) {
      sources[table.title] = ratios;
    }
    const auto count = [&](auto holds) { return std::ranges::count_if(table.runs, holds); };
    const auto ran = count([](const SizedRun& run) { return run.ran; });
    fmt::print("| {} | {} | {} | {} |\n", table.title, ran,
               ratios.empty() ? "| | " : Errors(ratios) + " | " + Spread(ratios),
               count([](const SizedRun& run) { return run.ran && !run.fits; }));
    if (ran < std::ssize(table.runs)) {
      const auto failed = [&](auto holds) {
        return fmt::format("{} of {}", count([&](const SizedRun& run) { return holds(run) && !run.ran; }),
                           count(holds));
      };
      failures += fmt::format(
          "Crashed or out of memory: {} said to fit with margin, {} said to be tight, {} said not to fit.\n",
          failed([](const SizedRun& run) { return run.fits_with_margin; }),
          failed([](const SizedRun& run) { return run.fits && !run.fits_with_margin; }),
          failed([](const SizedRun& run) { return !run.fits; }));
    }
  }
  fmt::print("\n{}", failures);
  PrintRange("memory", sources);
  fmt::print("Of {} runs predicted to fill over 75% of the card, nine in ten were below {:.2f} of that.\n",
             near_limit.size(), Quantile(near_limit, 0.9));
}

void PrintRows(const Tables& tables) {
  for (const TimeTable& table : tables.times) {
    for (const TimedRun& run : table.runs) {
      fmt::print("time\t{}\t{:.3f}\t{}\n", table.title, run.predict({}) / run.measured, run.label);
    }
  }
  for (const MemoryTable& table : tables.memories) {
    for (const SizedRun& run : table.runs) {
      fmt::print("memory\t{}\t{:.3f}\t{}\t{:.1f}\t{}\n", table.title, run.predicted / run.measured.value_or(NAN),
                 run.label, run.predicted / (1 << 30), run.fits);
    }
  }
}

}  // namespace
}  // namespace unidle::bench

int main(int argc, char** argv) try {
  namespace bench = unidle::bench;
  const std::string mode = argv[argc - 1];
  const bench::Tables tables = bench::ReadTables(argc > 1 && argv[1][0] != '-' ? argv[1] : "../shared/data/runs");
  if (mode == "--fit") {
    const bench::Constants constants = bench::Calibrate(tables, "");
    for (const bench::Knob& knob : bench::kKnobs) {
      fmt::print("{} = {:.3g}\n", knob.name, constants.*knob.value);
    }
  } else if (mode == "--rows") {
    bench::PrintRows(tables);
  } else {
    bench::PrintTimes(tables);
    bench::PrintMemories(tables);
  }
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
