#include <fmt/core.h>

#include <iostream>
#include <memory>

#include "advice/placeholders.h"
#include "base/escape.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "formats/read.h"
#include "replay/demo_export.h"

namespace unidle::cli {
namespace {

struct DemoFlags {
  std::string out = "unidle-demo";
  std::string gpus = "64";
  std::string days = "30";
  std::string seed = "1";
  OutputFlags output;
};

Status RunCommand(const DemoFlags& flags) {
  constexpr int kMostGpuDays = 150'000;  // About 3 GB of exports.
  const int gpus = UNIDLE_TRY(WholeNumber("--gpus", flags.gpus, 1, 4096));
  const int days = UNIDLE_TRY(WholeNumber("--days", flags.days, 1, std::min(366, kMostGpuDays / gpus)));
  const int seed = UNIDLE_TRY(WholeNumber("--seed", flags.seed, 0, INT32_MAX));
  Progress progress;
  progress.Show("Writing a synthetic cluster's exports");
  const demo::Cluster cluster = demo::MakeCluster(gpus, days, static_cast<std::uint64_t>(seed));
  const demo::Planted planted = demo::MeasurePlanted(cluster);
  const std::vector<std::string> files = UNIDLE_TRY(demo::WriteExports(cluster, planted, flags.out));

  Records records;
  UNIDLE_TRY(ReadPaths(files, records, progress));
  Audit audit =
      UNIDLE_TRY(RunAudit(std::move(records), {.from = cluster.period.from, .to = cluster.period.to}, progress));
  audit.synthetic = true;
  progress.Clear();
  // The last jobs run on past the period.
  const std::string sources = fmt::format("{} --from {} --to {}", ForShell(flags.out), FormatIso(cluster.period.from),
                                          FormatIso(cluster.period.to));
  if (!flags.output.json) {
    FillInSources({.all = sources}, audit);
  }
  OutputFlags output = flags.output;
  output.html = std::filesystem::path(flags.out) / "report.html";
  UNIDLE_TRY(Emit(audit, output, planted));
  std::cerr << "Open " << ForTerminal(output.html) << ". The exports are beside it:\n  unidle audit "
            << ForTerminal(sources) << "\n";
  return {};
}

}  // namespace

Subcommand DemoCommand() {
  const auto flags = std::make_shared<DemoFlags>();
  return {"demo",
          "Make up a month of a cluster, and audit it",
          "  unidle demo\n  unidle demo --gpus 128 --days 7 --output week",
          {
              Formerly("--out", {"--output", &flags->out, "FOLDER", "For the exports and report.html (unidle-demo)"}),
              {"--gpus", &flags->gpus, "N", "Size of the cluster (64)"},
              {"--days", &flags->days, "N", "Length of its history (30)"},
              {"--seed", &flags->seed, "N", "The same seed gives the same cluster (1)"},
              {"--details", &flags->output.details, "", "Every finding, with its evidence, owners and fix"},
              {"--json", &flags->output.json, "", "Print JSON, with the waste that was planted"},
          },
          [flags] { return RunCommand(*flags); }};
}

}  // namespace unidle::cli
