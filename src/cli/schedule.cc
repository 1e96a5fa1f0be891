#include <algorithm>
#include <memory>

#include "base/escape.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "controller/schedule/commands.h"
#include "formats/kubernetes/resources.h"
#include "replay/lever_values.h"
#include "report/schedule_report.h"

namespace unidle::cli {
namespace {

using namespace std::chrono_literals;
namespace values = replay::values;

struct ScheduleFlags {
  std::string kubeconfig;
  std::string context;
  std::string name = "unidle";
  std::string home;
  std::vector<std::string> queues;
  std::string policy = "unidle";
  std::string placement = "unidle";
  std::string half_life = "7d";
  std::string preempt = "yes";
  std::string min_run = "0";
  std::string gang_timeout = "60s";
  std::string topology_key;
  std::string reserve_cpus;
  std::string reserve_memory;
  std::string listen;
  std::string lease_duration = "15s";
  bool shadow = false;
  std::string duration;
  bool defragment = false;
  std::string free;
  bool any_scheduler = false;
  bool apply = false;
  std::string timeout;
  std::string explain;
  bool json = false;
};

template <typename T>
Result<T> For(const char* flag, const std::string& text, Result<T> value) {
  return value ? value : InputError(std::string(flag) + " " + Quoted(text) + ": " + value.error().message);
}

Result<Duration> Length(const char* flag, const std::string& text, Duration least = {}) {
  return For(flag, text, values::Length(text, least));
}

Status CheckName(const char* flag, const std::string& name, std::string_view punctuation) {
  const auto is_plain = [](char c) { return IsDigit(c) || (IsLetter(c) && c == ToLower(c)); };
  if (name.empty() || name.size() > 63 || !is_plain(name.front()) || !is_plain(name.back()) ||
      !std::ranges::all_of(name, [&](char c) { return is_plain(c) || punctuation.contains(c); })) {
    return InputError(std::string(flag) + " " + Quoted(name) +
                      ": write a Kubernetes name, of up to 63 lower-case letters, digits and dashes");
  }
  return {};
}

Result<std::vector<scheduling::QueueRule>> QueuesFrom(const std::vector<std::string>& texts) {
  live::Settings settings;
  for (const std::string& text : texts) {
    scheduling::QueueRule rule = UNIDLE_TRY(For("--queue", text, values::Queue({.text = text})));
    if (std::ranges::count(settings.queues, rule.name, &scheduling::QueueRule::name) > 0) {
      return InputError("--queue " + Quoted(rule.name) + " is given twice");
    }
    settings.queues.push_back(std::move(rule));
  }
  const std::vector<std::string> faults = live::QueueTree(live::Mirror(), settings).Faults();
  return faults.empty() ? Result<std::vector<scheduling::QueueRule>>(std::move(settings.queues))
                        : InputError("--queue: " + faults[0]);
}

Result<live::Settings> SettingsFrom(const ScheduleFlags& flags) {
  UNIDLE_TRY(CheckName("--scheduler-name", flags.name, "-."));
  live::Settings settings{
      .name = flags.name, .topology_key = flags.topology_key, .takes_every_pod = flags.any_scheduler};
  settings.order = static_cast<scheduling::Order>(UNIDLE_TRY(OneOf("--policy", flags.policy, scheduling::kOrderNames)));
  settings.placement = UNIDLE_TRY(For("--placement", flags.placement, values::PlacementPolicy(flags.placement)));
  settings.half_life = UNIDLE_TRY(Length("--half-life", flags.half_life));
  settings.preempts =
      flags.preempt != "never" && UNIDLE_TRY(For("--preempt", flags.preempt, values::Switch(flags.preempt)));
  settings.min_run = UNIDLE_TRY(Length("--min-run", flags.min_run));
  settings.gang_timeout = UNIDLE_TRY(Length("--gang-timeout", flags.gang_timeout, 1s));
  settings.queues = UNIDLE_TRY(QueuesFrom(flags.queues));
  if (const auto cpus = kubernetes::ParseQuantity(flags.reserve_cpus); cpus && *cpus <= 1e6) {
    settings.reserved_millicpus = *cpus * 1000;
  } else if (!flags.reserve_cpus.empty()) {
    return InputError("--reserve-cpus " + Quoted(flags.reserve_cpus) +
                      ": write a number of CPUs, such as 8, 500m or 0");
  }
  settings.reserved_bytes =
      flags.reserve_memory == "0" ? 0 : UNIDLE_TRY(BytesIfGiven("--reserve-memory", flags.reserve_memory));
  return settings;
}

Status CheckModes(const ScheduleFlags& flags) {
  const bool explains = !flags.explain.empty();
  const int modes = static_cast<int>(flags.shadow) + static_cast<int>(flags.defragment) + static_cast<int>(explains);
  const std::pair<bool, const char*> faults[] = {
      {modes > 1, "choose one of --shadow, --defragment and --explain"},
      {flags.json && modes == 0, "--json needs --shadow, --defragment or --explain"},
      {!flags.duration.empty() && !flags.shadow, "--duration needs --shadow"},
      {flags.apply && !flags.defragment,
       "--apply needs --defragment; the scheduler itself binds and preempts without it"},
      {(flags.any_scheduler || !flags.free.empty()) && !flags.defragment,
       "--free and --any-scheduler need --defragment"},
      {!flags.timeout.empty() && !flags.apply, "--timeout needs --defragment --apply"},
      {flags.any_scheduler && flags.apply,
       "--any-scheduler cannot be used with --apply, since another scheduler would put its pods where it likes"},
      {std::ranges::count(flags.explain, '/') > 1 || flags.explain.starts_with('/') || flags.explain.ends_with('/'),
       "--explain takes POD or NAMESPACE/POD"},
      {!flags.listen.empty() && (flags.defragment || explains), "--listen is for the scheduler and for --shadow"},
  };
  const auto* fault = std::ranges::find(faults, true, &std::pair<bool, const char*>::first);
  return fault == std::end(faults) ? Status() : InputError(fault->second);
}

Status Defragment(const ScheduleFlags& flags, const controller::ScheduleOptions& options) {
  controller::DefragmentOptions how{.applies = flags.apply};
  how.most_nodes =
      static_cast<std::size_t>(UNIDLE_TRY(WholeIfGiven("--free", flags.free, 1, INT32_MAX)).value_or(INT32_MAX));
  how.timeout = flags.timeout.empty() ? how.timeout : UNIDLE_TRY(Length("--timeout", flags.timeout, 1s));
  live::Defragmentation plan;
  bool is_planned = false;
  Status status = controller::Defragment(options, how, plan, [&] {
    is_planned = true;
    return flags.json ? Status() : Print(TerminalReport(plan, WantsColour(), flags.apply));
  });
  if (is_planned && flags.json) {
    UNIDLE_TRY(Print(JsonReport(plan)));
  }
  return status;
}

Status RunCommand(const ScheduleFlags& flags) {
  UNIDLE_TRY(CheckModes(flags));
  UNIDLE_TRY(CheckName("--home-namespace", flags.home.empty() ? controller::kUsualHome : flags.home, "-"));
  controller::ScheduleOptions options{flags.kubeconfig, flags.context, flags.home, flags.listen};
  options.lease_duration =
      std::chrono::ceil<std::chrono::seconds>(UNIDLE_TRY(Length("--lease-duration", flags.lease_duration, 1s)));
  options.settings = UNIDLE_TRY(SettingsFrom(flags));
  const auto show = [&](const auto& result) {
    return Print(flags.json ? JsonReport(result) : TerminalReport(result, WantsColour()));
  };
  if (flags.shadow) {
    const Maybe<Duration> duration =
        flags.duration.empty() ? Maybe<Duration>() : UNIDLE_TRY(Length("--duration", flags.duration));
    return show(UNIDLE_TRY(controller::RunShadow(options, duration)));
  }
  if (!flags.explain.empty()) {
    return show(UNIDLE_TRY(controller::ExplainPod(options, flags.explain)));
  }
  return flags.defragment ? Defragment(flags, options) : controller::RunScheduler(options);
}

}  // namespace

Subcommand ScheduleCommand() {
  const auto flags = std::make_shared<ScheduleFlags>();
  constexpr const char* kLook = "Instead of scheduling";
  constexpr const char* kRules = "Rules";
  constexpr const char* kCluster = "Cluster";
  return {
      "schedule",
      "Pack pods onto Kubernetes' GPUs, or show what that would gain",
      "  unidle schedule --shadow --duration 1h\n"
      "  unidle schedule --queue vision,quota=32 --queue speech,quota=16 --listen 8080\n"
      "  unidle schedule --explain vision/train-0\n"
      "  unidle schedule --defragment --free 2 --apply",
      {
          {"--shadow", &flags->shadow, "", "Watch another scheduler, change nothing, and report the gain", kLook},
          {"--duration", &flags->duration, "DURATION", "How long --shadow watches; 0 is one look (until Ctrl-C)",
           kLook},
          {"--defragment", &flags->defragment, "", "Print the moves that free whole nodes, as few as it can find",
           kLook},
          {"--free", &flags->free, "N", "Free at most this many nodes", kLook},
          {"--any-scheduler", &flags->any_scheduler, "", "Plan moves for other schedulers' pods too", kLook},
          {"--apply", &flags->apply, "", "Make the moves, by evicting pods", kLook},
          {"--timeout", &flags->timeout, "DURATION", "For one node's pods to be bound again (5m)", kLook},
          {"--explain", &flags->explain, "[NAMESPACE/]POD", "Say why a pod waits, node by node", kLook},
          {"--json", &flags->json, "", "Print JSON", kLook},
          {"--queue", &flags->queues, "NAME[,KEY=VALUE...]",
           "A queue, with quota and limit in GPUs, weight, parent and members=NAMESPACE+...; repeat it", kRules},
          {"--policy", &flags->policy, "NAME", "fifo, backfill or unidle (unidle)", kRules},
          {"--placement", &flags->placement, "NAME", "tightest, spread, fgd or unidle (unidle)", kRules},
          {"--half-life", &flags->half_life, "DURATION", "Of past usage in fair share (7d)", kRules},
          {"--preempt", &flags->preempt, "yes|no", "Evict pods for higher priorities and for quotas (yes)", kRules},
          {"--min-run", &flags->min_run, "DURATION", "No pod is preempted sooner (0)", kRules},
          {"--gang-timeout", &flags->gang_timeout, "DURATION",
           "A gang that stays partly placed this long is evicted (60s)", kRules},
          {"--topology-key", &flags->topology_key, "LABEL", "The node label that names a rack (the usual ones)",
           kRules},
          {"--reserve-cpus", &flags->reserve_cpus, "N",
           "Pods with no GPU must leave this many CPUs for each free GPU (learnt)", kRules},
          {"--reserve-memory", &flags->reserve_memory, "SIZE", "And this much memory, such as 32GiB (learnt)", kRules},
          {"--kubeconfig", &flags->kubeconfig, "FILE",
           "In place of $KUBECONFIG, ~/.kube/config or the pod's service account", kCluster},
          {"--context", &flags->context, "NAME", "In place of the kubeconfig's current context", kCluster},
          {"--scheduler-name", &flags->name, "NAME", "The schedulerName of our pods (unidle)", kCluster},
          {"--home-namespace", &flags->home, "NAME",
           "Holds the Lease and the ConfigMap of queues (where the Lease is, else kube-system)", kCluster},
          {"--lease-duration", &flags->lease_duration, "DURATION",
           "Until another replica takes over from a dead one (15s)", kCluster},
          {"--listen", &flags->listen, "[ADDRESS:]PORT",
           "Serve /metrics, /healthz and /readyz; on loopback unless an address is given", kCluster},
      },
      [flags] { return RunCommand(*flags); }};
}

}  // namespace unidle::cli
