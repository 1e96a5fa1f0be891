#include "node/agent/agent.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "base/escape.h"
#include "base/host_name.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"

namespace unidle::cli {
namespace {

using namespace std::chrono_literals;

struct AgentFlags {
  std::string listen;
  std::string output;
  std::string rotate;
  std::string retention;
  bool once = false;
  std::string interval;
  std::string window;
  std::string timeout;
  std::string hostname;
  std::string root;
  std::vector<std::string> cgroup_prefixes;
  std::string kubelet_folder;
  std::string pause_file;
};

Status SetLength(const char* flag, const std::string& text, Duration least, Duration most, const char* range,
                 Duration& length) {
  const std::optional<Duration> given = ParseDuration(text);
  if (!text.empty() && (!given || *given < least || *given > most)) {
    return InputError(fmt::format("{} {}: write a duration from {}", flag, Quoted(text), range));
  }
  length = given.value_or(length);
  return {};
}

// With no closing slash.
Result<std::string> FromTop(const char* flag, const std::string& path) {
  if (!path.starts_with('/')) {
    return InputError(fmt::format("{} {}: write a path that starts with /", flag, Quoted(path)));
  }
  const std::string normal = std::filesystem::path(path).lexically_normal();
  return normal.substr(0, normal.find_last_not_of('/') + 1);
}

Result<std::string> Hostname(const std::string& given) {
  std::string name = given.empty() ? HostName() : given;
  const auto is_plain = [](char c) { return IsLetter(c) || IsDigit(c); };
  if (name.empty() || name.size() > 200 || !is_plain(name[0]) ||
      !std::ranges::all_of(name, [&](char c) { return is_plain(c) || std::string_view(".-_").contains(c); })) {
    return InputError("--hostname " + Quoted(name) + ": write the node's name, in letters, digits, dots and dashes");
  }
  return name;
}

Status SetPlaces(const AgentFlags& flags, node::agent::Options& options) {
  options.places.hostname = UNIDLE_TRY(Hostname(flags.hostname));
  if (std::error_code ignored; !flags.root.empty() && !std::filesystem::is_directory(flags.root, ignored)) {
    return InputError("--root " + Quoted(flags.root) + ": there is no such folder");
  }
  options.places.root = flags.root.substr(0, flags.root.find_last_not_of('/') + 1);
  for (const std::string& prefix : flags.cgroup_prefixes) {
    options.places.prefixes.push_back(UNIDLE_TRY(FromTop("--cgroup-prefix", prefix)));
  }
  if (!flags.kubelet_folder.empty()) {
    options.kubelet_folder = UNIDLE_TRY(FromTop("--kubelet-folder", flags.kubelet_folder));
  }
  if (!flags.pause_file.empty()) {
    options.pause_file = UNIDLE_TRY(FromTop("--pause-file", flags.pause_file));
  }
  return {};
}

Status RunCommand(const AgentFlags& flags) {
  if (flags.once && !(flags.listen + flags.output).empty()) {
    return InputError("--once prints its sample, so it takes neither --listen nor --output");
  }
  if (flags.output.empty() && !(flags.rotate + flags.retention).empty()) {
    return InputError("--rotate and --retention need --output");
  }
  node::agent::Options options;
  UNIDLE_TRY(SetPlaces(flags, options));
  options.listen = flags.listen.empty() && flags.output.empty() ? "9410" : flags.listen;
  options.archive.folder = flags.output;
  options.interval = flags.once ? 1s : options.interval;
  // The driver's own buffer of readings is not much longer than ten seconds.
  UNIDLE_TRY(SetLength("--interval", flags.interval, 200ms, 10s, "0.2s to 10s", options.interval));
  UNIDLE_TRY(SetLength("--window", flags.window, options.interval, 10min, "the interval to 10m", options.window));
  UNIDLE_TRY(SetLength("--timeout", flags.timeout, 200ms, 5min, "0.2s to 5m", options.timeout));
  UNIDLE_TRY(SetLength("--rotate", flags.rotate, 1s, 7 * 24h, "1s to 7d", options.archive.rotate));
  UNIDLE_TRY(SetLength("--retention", flags.retention, 1s, 3650 * 24h, "1s to 3650d", options.archive.keep));
  return flags.once ? Print(UNIDLE_TRY(node::agent::SampleOnce(options))) : node::agent::Run(options);
}

}  // namespace

Subcommand AgentCommand() {
  const auto flags = std::make_shared<AgentFlags>();
  constexpr const char* kOutput = "Output";
  constexpr const char* kSampling = "Sampling";
  constexpr const char* kNode = "Node";
  return {
      "agent",
      "Report a node's GPUs and their jobs, to Prometheus or to files",
      "  unidle agent --once\n"
      "  unidle agent --listen 0.0.0.0:9410\n"
      "  unidle agent --output /shared/gpu-metrics --retention 30d",
      {
          {"--listen", &flags->listen, "[ADDRESS:]PORT",
           "Serve /metrics and /healthz; on loopback unless an address is given (9410, unless --output)", kOutput},
          {"--output", &flags->output, "FOLDER", "Append to files that unidle audit reads, once a window", kOutput},
          {"--rotate", &flags->rotate, "DURATION", "Start a new file, and compress the last, this often (1d)", kOutput},
          Formerly("--keep", {"--retention", &flags->retention, "DURATION",
                              "Remove this node's files when they are this old (90d)", kOutput}),
          {"--once", &flags->once, "", "Print the metrics of one second, and end", kOutput},
          {"--interval", &flags->interval, "DURATION", "Between samples (5s)", kSampling},
          {"--window", &flags->window, "DURATION",
           "Activity is the mean over this long; make it at least the time between scrapes (60s)", kSampling},
          {"--timeout", &flags->timeout, "DURATION", "A GPU that takes longer to answer is set aside (10s)", kSampling},
          {"--hostname", &flags->hostname, "NAME", "The node's name in Slurm or Kubernetes (the host's)", kNode},
          {"--root", &flags->root, "FOLDER", "Where the node's /proc, /sys, /var and /run are (/)", kNode},
          {"--cgroup-prefix", &flags->cgroup_prefixes, "CGROUP",
           "Also look for jobs and pods under this cgroup, which only root may write; repeat it", kNode},
          {"--kubelet-folder", &flags->kubelet_folder, "FOLDER", "Has device-plugins (/var/lib/kubelet)", kNode},
          {"--pause-file", &flags->pause_file, "FILE",
           "Let go of the driver while this is there (/run/unidle-agent.pause)", kNode},
      },
      [flags] { return RunCommand(*flags); }};
}

}  // namespace unidle::cli
