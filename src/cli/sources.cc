#include "cli/sources.h"

#include <algorithm>

#include "base/escape.h"
#include "base/input_limits.h"
#include "base/moment.h"
#include "base/service.h"
#include "base/text.h"
#include "clients/kubernetes.h"
#include "clients/prometheus.h"
#include "clients/slurm.h"
#include "formats/read.h"
#include "store/store.h"

namespace unidle::cli {
namespace {

constexpr Duration kDefaultPeriod = std::chrono::days{30};

Result<Duration> ParsePositive(const char* flag, const std::string& text, Duration least) {
  const auto length = ParseDuration(text);
  if (!length || *length < least) {
    return InputError(std::string(flag) + " " + Quoted(text) + ": write a duration with its unit, such as 30s or 5m");
  }
  return *length;
}

Result<ReadOptions> ReadOptionsFrom(const SourceFlags& flags) {
  ReadOptions options{.header = flags.header};
  options.columns = UNIDLE_TRY(ParseColumnMap(flags.columns));
  if (!flags.timezone.empty()) {
    options.times = UNIDLE_TRY(TimeReader::InZone(flags.timezone));
  }
  if (!flags.interval.empty()) {
    options.dmon_interval = UNIDLE_TRY(ParsePositive("--interval", flags.interval, Duration{2}));
  }
  if (!flags.decimal.empty()) {
    if (!IsOneOf(flags.decimal, {"comma", "point"})) {
      return InputError("--decimal " + Quoted(flags.decimal) + ": choose comma or point");
    }
    options.decimal_mark = flags.decimal == "comma" ? ',' : '.';
  }
  return options;
}

// Telemetry is fetched for the time that the jobs already read span, where no flag says otherwise.
Span TelemetryPeriod(const Collected& collected, Span live) {
  Span jobs = kNever;
  for (const Run& run : collected.records.runs) {
    if (!run.start || run.undated || run.from_listing()) {
      continue;
    }
    jobs.Include(*run.start);
    jobs.Include(run.end.value_or(*run.start));
  }
  if (jobs.empty()) {
    return live;
  }
  jobs = jobs.Within(collected.records.queried);
  return {collected.from.value_or(jobs.from), collected.to.value_or(jobs.to)};
}

Status ReadStore(const std::string& path, Collected& collected, Progress& progress) {
  progress.Show("Reading " + path);
  const store::Store store = UNIDLE_TRY(store::Store::OpenToRead(path));
  store::Period period{collected.from, collected.to};
  if (const auto loaded = store.Load(period, collected.records); !loaded) {
    const std::string& cause = loaded.error().message;
    return InputError(cause.starts_with(path) ? cause : path + ": " + cause);
  }
  collected.from = period.from;
  collected.to = period.to;
  return {};
}

}  // namespace

std::vector<Option> SourceFlags::Options() {
  return {
      {"files", &paths, "FILE", "Exports, gzipped or not, folders of them, a store, or - for standard input"},
      {"--from", &from, "TIME", "Start of the period: a time, or how long ago (7d). Live sources default to 30d"},
      {"--to", &to, "TIME", "End of the period"},
      {"--slurm", &slurm, "", "Run sacct, scontrol and sacctmgr here", "Live sources"},
      {"--kubernetes", &kubernetes, "", "List nodes and pods through the kubeconfig", "Live sources"},
      {"--kubeconfig", &kubeconfig, "FILE", "In place of $KUBECONFIG or ~/.kube/config", "Live sources"},
      {"--context", &context, "NAME", "In place of the kubeconfig's current context", "Live sources"},
      {"--prometheus", &prometheus, "URL", "Fetch dcgm-exporter and kube-state-metrics series", "Live sources"},
      {"--prometheus-token-file", &prometheus_token_file, "FILE", "A bearer token; or set UNIDLE_PROMETHEUS_TOKEN",
       "Live sources"},
      {"--prometheus-ca", &prometheus_ca, "FILE", "The certificate authority to trust", "Live sources"},
      {"--prometheus-selector", &prometheus_selector, "LABELS", "Label matchers for every query, such as cluster=\"a\"",
       "Live sources", true},
      {"--step", &step, "DURATION", "Resolution to fetch from Prometheus (1m)", "Live sources", true},
      {"--timezone", &timezone, "ZONE", "Zone of times that have no offset: a name, or local (UTC)", "Reading files",
       true},
      {"--columns", &columns, "FIELD=COLUMN[:UNIT],...",
       "Map a table's columns to id, name, submit, start, end, wait, duration, limit, gpus, gpu_model, gpu_index, "
       "cpus, memory, node, user, account, partition, kind, state, utilization, cluster",
       "Reading files", true},
      {"--header", &header, "NAMES", "Column names for a file that has no header", "Reading files"},
      {"--decimal", &decimal, "comma|point", "The decimal mark, where 1,234 could be read two ways", "Reading files",
       true},
      {"--interval", &interval, "DURATION", "Time between the rounds of a dcgmi dmon log", "Reading files"},
      {"--partial", &partial, "", "The input has only some users' jobs, so free GPUs cannot be explained",
       "Reading files"},
  };
}

Result<PrometheusOptions> PrometheusOptionsFrom(const SourceFlags& flags) {
  PrometheusOptions options{.url = flags.prometheus, .selector = flags.prometheus_selector};
  if (options.selector.starts_with('{') && options.selector.ends_with('}')) {
    options.selector = options.selector.substr(1, options.selector.size() - 2);
  }
  if (!flags.step.empty()) {
    options.step = UNIDLE_TRY(ParsePositive("--step", flags.step, std::chrono::seconds{1}));
  }
  if (options.step > std::chrono::hours{6}) {
    return InputError("--step can be at most 6h");
  }
  options.http.bearer_token =
      Trim(flags.prometheus_token_file.empty() ? Environment("UNIDLE_PROMETHEUS_TOKEN")
                                               : UNIDLE_TRY(ReadWholeFile(flags.prometheus_token_file, limits::kMib)));
  if (!flags.prometheus_ca.empty()) {
    options.http.ca_pem = UNIDLE_TRY(ReadWholeFile(flags.prometheus_ca, limits::kMarkupBytes));
  }
  return options;
}

Result<Collected> Collect(const SourceFlags& flags) {
  if (flags.paths.empty() && !flags.is_live()) {
    return InputError(
        "nothing to read: name files or a folder, or give --slurm, --kubernetes or --prometheus URL. See "
        "'unidle audit --how-to-export', or try 'unidle demo'");
  }
  Collected collected;
  Records& records = collected.records;
  records.options = UNIDLE_TRY(ReadOptionsFrom(flags));
  records.lacks_users = flags.partial;
  const Time now = std::chrono::floor<std::chrono::seconds>(TimeOfDay());
  collected.from = UNIDLE_TRY(ParseMoment("--from", flags.from, records.options.times, now));
  collected.to = UNIDLE_TRY(ParseMoment("--to", flags.to, records.options.times, now));
  if (collected.from && collected.to && *collected.from >= *collected.to) {
    return InputError("--from must be before --to");
  }
  const Span live{collected.from.value_or(collected.to.value_or(now) - kDefaultPeriod),
                  std::min(collected.to.value_or(now), now)};
  const PrometheusOptions prometheus = UNIDLE_TRY(PrometheusOptionsFrom(flags));

  Progress progress;
  for (const std::string& path : flags.paths) {
    UNIDLE_TRY(store::Store::IsAt(path) ? ReadStore(path, collected, progress) : ReadPaths({path}, records, progress));
  }
  if (flags.slurm) {
    UNIDLE_TRY(CollectSlurm(live, records, progress));
  }
  if (flags.wants_kubernetes()) {
    const KubeConnection connection = UNIDLE_TRY(LoadKubeConnection(flags.kubeconfig, flags.context));
    UNIDLE_TRY(CollectKubernetes(connection, records, progress));
  }
  if (!flags.prometheus.empty()) {
    const Span asked =
        collected.from && collected.to ? Span{*collected.from, *collected.to} : TelemetryPeriod(collected, live);
    UNIDLE_TRY(CollectPrometheus(prometheus, asked, records, progress));
  }
  return collected;
}

}  // namespace unidle::cli
