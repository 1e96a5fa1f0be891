#include "node/doctor/doctor.h"

#include <algorithm>
#include <memory>

#include "base/system_files.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/sources.h"
#include "report/checkup_report.h"

namespace unidle::cli {
namespace {

struct DoctorFlags {
  SourceFlags sources;
  std::string python;
  bool json = false;
};

Status RunCommand(const DoctorFlags& flags) {
  const SourceFlags& sources = flags.sources;
  const PrometheusOptions prometheus =
      sources.prometheus.empty() ? PrometheusOptions() : UNIDLE_TRY(PrometheusOptionsFrom(sources));
  Checkup checkup;
  doctor::ExamineGpuStack(flags.python, checkup);
  doctor::ExamineTools(checkup);
  if (sources.slurm) {
    doctor::ExamineSlurm(checkup);
  }
  if (sources.wants_kubernetes()) {
    doctor::ExamineKubernetes(sources.kubeconfig, sources.context, checkup);
  }
  if (!sources.prometheus.empty()) {
    doctor::ExaminePrometheus(prometheus, checkup);
  }
  if (!sources.is_live()) {
    checkup.push_back(
        {"cluster", Health::kMissing,
         FindProgram("scontrol").empty() ? "none was named" : "Slurm's commands are here, and were not run",
         "Name one, with this or with --kubernetes: unidle doctor --slurm --prometheus URL"});
  }
  UNIDLE_TRY(Print(flags.json ? JsonReport(checkup) : TerminalReport(checkup)));
  return IsSound(checkup) ? Status() : ExternalError("something is broken");
}

}  // namespace

Subcommand DoctorCommand() {
  const auto flags = std::make_shared<DoctorFlags>();
  std::vector<Option> options = {
      {"--python", &flags->python, "PATH", "The interpreter that your jobs use (python on PATH)"},
      {"--json", &flags->json, "", "Print JSON"}};
  std::ranges::copy_if(flags->sources.Options(), std::back_inserter(options),
                       [](const Option& option) { return option.group == "Live sources" && option.name != "--step"; });
  for (Option& option : options) {
    option.help = option.name == "--slurm" ? "Ask Slurm" : option.help;
    option.help = option.name == "--kubernetes" ? "Ask the cluster of the kubeconfig" : option.help;
    option.help = option.name == "--prometheus" ? "Ask which GPU metrics it has" : option.help;
  }
  return {"doctor", "Say what this machine and cluster lack, and how to get it",
          "  unidle doctor\n"
          "  srun --gpus 1 unidle doctor --python .venv/bin/python\n"
          "  unidle doctor --slurm --prometheus http://localhost:9090",
          options, [flags] { return RunCommand(*flags); }};
}

}  // namespace unidle::cli
