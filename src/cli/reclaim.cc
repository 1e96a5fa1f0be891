#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <utility>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/service.h"
#include "base/text.h"
#include "base/yaml.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/sources.h"
#include "controller/reclaim/pass.h"
#include "report/reclaim_report.h"

namespace unidle::cli {
namespace {

constexpr const char* kUsualFile = "unidle.yaml";

struct ReclaimFlags {
  SourceFlags sources;
  std::string config;
  std::string journal;
  std::string every;
  bool apply = false;
  bool history = false;
  bool json = false;
  std::string idle_for;
  std::string grace;
  std::string action;
  std::string max_actions;
  std::vector<std::string> kinds;
  std::vector<std::string> partitions;
  std::vector<std::string> namespaces;
  bool only_when_waiting = false;
};

bool Exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

// The flags that stand for keys of the rules.
std::vector<YamlNode> KeysOf(const ReclaimFlags& flags) {
  std::vector<YamlNode> keys = {{.key = "idle_for", .text = flags.idle_for},
                                {.key = "grace", .text = flags.grace},
                                {.key = "action", .text = flags.action},
                                {.key = "max_actions", .text = flags.max_actions},
                                {.key = "only_when_waiting", .text = flags.only_when_waiting ? "true" : ""}};
  for (const auto& [key, values] : {std::pair("kinds", &flags.kinds), std::pair("partitions", &flags.partitions),
                                    std::pair("namespaces", &flags.namespaces)}) {
    YamlNode& list = keys.emplace_back(YamlNode{.type = YamlNode::Type::kList, .key = key});
    for (const std::string& value : *values) {
      for (const std::string_view name : Split(value, ',')) {
        list.items.push_back({.text = std::string(Trim(name))});
      }
    }
  }
  std::erase_if(keys, [](const YamlNode& node) { return node.text.empty() && node.items.empty(); });
  return keys;
}

Result<reclaim::Rules> RulesFrom(const ReclaimFlags& flags) {
  const std::string path = flags.config.empty() ? kUsualFile : flags.config;
  YamlNode file;
  if (!flags.config.empty() || Exists(path)) {
    file = UNIDLE_TRY(ReadYamlFile(path));
  }
  const bool has_section = std::ranges::count(file.items, "reclaim", &YamlNode::key) > 0;
  if (!flags.config.empty() && !has_section) {
    return InputError(path + ":1: expected 'reclaim:', with the rules indented under it");
  }
  // Rules stop jobs and run a command, so a file that merely lies in the current folder must be the user's own.
  if (struct stat facts{}; flags.apply && flags.config.empty() && has_section &&
                           (stat(kUsualFile, &facts) != 0 || (facts.st_uid != geteuid() && facts.st_uid != 0) ||
                            (facts.st_mode & S_IWOTH) != 0)) {
    return InputError("another user can change ./unidle.yaml; to act on its rules anyway, name it with --config");
  }
  return reclaim::ReadRules(file, path, KeysOf(flags), flags.sources.slurm);
}

Status ShowHistory(const ReclaimFlags& flags) {
  if (flags.journal.empty() || flags.apply || !flags.every.empty()) {
    return InputError("--history needs --journal FILE, and goes with neither --apply nor --every");
  }
  if (!Exists(flags.journal)) {
    return InputError(flags.journal + ": there is no such journal");
  }
  const reclaim::Journal journal = UNIDLE_TRY(reclaim::Journal::OpenToRead(flags.journal));
  const std::vector<reclaim::Entry> entries = UNIDLE_TRY(journal.Entries());
  return Print(flags.json ? JsonReport(entries) : TerminalReport(entries, WantsColour()));
}

Status CheckFlags(const ReclaimFlags& flags) {
  const SourceFlags& sources = flags.sources;
  if (sources.slurm == sources.wants_kubernetes()) {
    return InputError("give either --slurm or --kubernetes");
  }
  if (sources.prometheus.empty()) {
    return InputError("give --prometheus URL, which has the metrics of unidle agent or dcgm-exporter");
  }
  if (flags.apply && flags.journal.empty()) {
    return InputError("--apply needs --journal FILE, where each warning and action is recorded");
  }
  if (flags.json && !flags.every.empty()) {
    return InputError("--json is for one pass; with --every, read the journal with --history --json");
  }
  if (!flags.every.empty() && ParseDuration(flags.every).value_or(Duration()) < std::chrono::seconds{1}) {
    return InputError("--every " + Quoted(flags.every) + ": write a duration with its unit, such as 5m, from 1s");
  }
  return {};
}

Status PassOnce(const reclaim::Setup& setup, bool json) {
  const reclaim::PassReport report = UNIDLE_TRY(reclaim::RunPass(setup));
  UNIDLE_TRY(Print(json ? JsonReport(report) : TerminalReport(report, WantsColour())));
  const auto has_problem = [](const auto& row) { return !row.problem.empty(); };
  const auto first = std::ranges::find_if(report.rows, has_problem);
  if (first == report.rows.end()) {
    return {};
  }
  const auto count = static_cast<std::size_t>(std::ranges::count_if(report.rows, has_problem));
  return ExternalError("something failed for " + Counted(count, "job") + ", as for " + first->job.id + ": " +
                       first->problem);
}

// A server that is down for one pass may be back for the next.
Status KeepPassing(const reclaim::Setup& setup, Duration every) {
  Log(setup.apply ? "reclaiming idle GPUs every " + FormatDuration(every)
                  : "only reporting, since --apply is not given");
  while (!IsStopping()) {
    const Time next = Now() + every;
    const Result<reclaim::PassReport> report = reclaim::RunPass(setup);
    if (!report && report.error().kind != ErrorKind::kExternal) {
      return std::unexpected(report.error());
    }
    if (!report) {
      Log("this pass failed: " + report.error().message);
    } else if (!setup.apply) {
      UNIDLE_TRY(Print(TerminalReport(*report, WantsColour())));
    } else {
      for (const auto& row : report->rows) {
        if (!row.problem.empty()) {
          Log(row.job.id + ": " + row.problem);
        }
      }
    }
    SleepUntil(next, Duration{100});
  }
  return {};
}

Status RunCommand(const ReclaimFlags& flags) {
  if (flags.history) {
    return ShowHistory(flags);
  }
  UNIDLE_TRY(CheckFlags(flags));
  reclaim::Setup setup{.apply = flags.apply};
  setup.rules = UNIDLE_TRY(RulesFrom(flags));
  PrometheusSamples prometheus(UNIDLE_TRY(PrometheusOptionsFrom(flags.sources)));
  const std::unique_ptr<reclaim::Cluster> cluster =
      flags.sources.slurm ? reclaim::SlurmCluster()
                          : UNIDLE_TRY(reclaim::KubernetesCluster(flags.sources.kubeconfig, flags.sources.context));
  std::optional<reclaim::Journal> journal;
  if (flags.apply) {
    journal = UNIDLE_TRY(reclaim::Journal::OpenToAct(flags.journal));
  } else if (Exists(flags.journal)) {
    journal = UNIDLE_TRY(reclaim::Journal::OpenToRead(flags.journal));
  }
  setup.cluster = cluster.get();
  setup.prometheus = &prometheus;
  setup.journal = journal ? &*journal : nullptr;
  CatchStops();
  const std::optional<Duration> every = ParseDuration(flags.every);
  return every ? KeepPassing(setup, *every) : PassOnce(setup, flags.json);
}

}  // namespace

Subcommand ReclaimCommand() {
  const auto flags = std::make_shared<ReclaimFlags>();
  SourceFlags& sources = flags->sources;
  constexpr const char* kRules = "Rules";
  constexpr const char* kCluster = "Cluster";
  return {
      "reclaim",
      "Warn the owners of idle GPUs, and then take the GPUs back",
      "  unidle reclaim --slurm --prometheus http://prometheus:9090 --idle-for 1h --kind interactive\n"
      "  unidle reclaim --kubernetes --prometheus http://prometheus:9090 --config rules.yaml --journal reclaim.db "
      "--apply --every 5m\n"
      "  unidle reclaim --history --journal reclaim.db",
      {
          {"--apply", &flags->apply, "", "Warn and stop jobs; without it, only say what would be done"},
          {"--journal", &flags->journal, "FILE", "Where warnings and actions are recorded; --apply needs it"},
          {"--every", &flags->every, "DURATION", "Keep running, with this long between passes (one pass)"},
          {"--history", &flags->history, "", "List the journal, with its evidence and the GPU-hours won back"},
          {"--json", &flags->json, "", "Print JSON"},
          {"--config", &flags->config, "FILE", "Has the rules under 'reclaim:' (unidle.yaml)", kRules},
          {"--idle-for", &flags->idle_for, "DURATION", "How long all of a job's GPUs must have been idle", kRules},
          {"--grace", &flags->grace, "DURATION", "From the warning to the action (30m)", kRules},
          {"--kind", &flags->kinds, "KIND,...", "interactive, batch, training or serving (all but serving)", kRules},
          {"--partition", &flags->partitions, "NAME,...", "Only these partitions, or queues of pods", kRules},
          {"--namespace", &flags->namespaces, "NAME,...", "Only these namespaces", kRules},
          {"--only-when-waiting", &flags->only_when_waiting, "", "Only while another job waits for the GPUs", kRules},
          {"--action", &flags->action, "cancel|requeue", "For Slurm jobs (cancel)", kRules},
          {"--max-actions", &flags->max_actions, "N", "Jobs signalled or stopped in one pass (5)", kRules},
          {"--slurm", &sources.slurm, "", "Run squeue, scontrol, sacct and scancel here", kCluster},
          {"--kubernetes", &sources.kubernetes, "", "Use the kubeconfig, or the pod's service account", kCluster},
          {"--kubeconfig", &sources.kubeconfig, "FILE", "In place of $KUBECONFIG or ~/.kube/config", kCluster},
          {"--context", &sources.context, "NAME", "In place of the kubeconfig's current context", kCluster},
          {"--prometheus", &sources.prometheus, "URL", "Has the metrics of unidle agent or dcgm-exporter", kCluster},
          {"--prometheus-token-file", &sources.prometheus_token_file, "FILE",
           "A bearer token; or set UNIDLE_PROMETHEUS_TOKEN", kCluster},
          {"--prometheus-ca", &sources.prometheus_ca, "FILE", "The certificate authority to trust", kCluster},
          {"--prometheus-selector", &sources.prometheus_selector, "LABELS",
           "Label matchers for every query, such as cluster=\"a\"", kCluster, true},
      },
      [flags] { return RunCommand(*flags); }};
}

}  // namespace unidle::cli
