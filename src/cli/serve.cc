#include "server/serve.h"

#include <fmt/core.h>

#include <algorithm>
#include <iostream>
#include <memory>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/input_limits.h"
#include "base/moment.h"
#include "base/service.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/request_flags.h"
#include "cli/sources.h"
#include "report/terminal.h"

namespace unidle::cli {
namespace {

constexpr Duration kFirstPeriod = std::chrono::days{30};

struct ServeFlags {
  SourceFlags sources;
  SiteFlags site;
  std::string store;
  std::string every;
  std::string retention;
  bool once = false;
  std::string listen;
  std::string token_file;
  std::string tls_cert;
  std::string tls_key;
  std::vector<std::string> allowed_hosts;
};

Result<Maybe<Duration>> LengthOf(const char* flag, const std::string& text, const char* example) {
  const std::optional<Duration> length = ParseDuration(text);
  if (!text.empty() && length < Duration(std::chrono::seconds{1})) {
    return InputError(fmt::format("{} {}: write a duration with its unit, such as {}", flag, Quoted(text), example));
  }
  return Maybe<Duration>(length);
}

Result<server::Listening> ListeningFrom(const ServeFlags& flags) {
  server::Listening listening{.address = flags.listen.empty() ? "127.0.0.1:9470" : flags.listen};
  const Result<bool> is_loopback = HttpServer::IsLoopback(listening.address);
  if (!is_loopback) {
    return InputError("--listen: " + is_loopback.error().message);
  }
  if (!*is_loopback && flags.token_file.empty()) {
    return InputError("--listen " + listening.address +
                      " can be reached from other machines, so it needs --token-file; make one with "
                      "(umask 077; openssl rand -hex 32 > tokens)");
  }
  if (flags.tls_cert.empty() != flags.tls_key.empty()) {
    return InputError("--tls-cert and --tls-key go together");
  }
  if (!flags.tls_cert.empty()) {
    listening.certificate_pem = UNIDLE_TRY(ReadWholeFile(flags.tls_cert, limits::kMib));
    listening.key_pem = UNIDLE_TRY(ReadWholeFile(flags.tls_key, limits::kMib));
    if (listening.certificate_pem.empty() || listening.key_pem.empty()) {
      return InputError((listening.key_pem.empty() ? flags.tls_key : flags.tls_cert) + ": the file is empty");
    }
  } else if (!*is_loopback) {
    Log("Without --tls-cert, tokens and reports cross the network unencrypted");
  }
  listening.access = UNIDLE_TRY(server::Access::Load(flags.token_file, flags.allowed_hosts));
  return listening;
}

Status AddCollectors(const SourceFlags& flags, server::Outset outset, Scheduler stored, server::Keeping& keeping) {
  if (flags.slurm) {
    keeping.collectors.push_back(server::SlurmCollector(outset, flags.partial));
  }
  if (flags.wants_kubernetes()) {
    keeping.collectors.push_back(
        server::KubernetesCollector(UNIDLE_TRY(KubeApi::Connect(flags.kubeconfig, flags.context))));
  }
  if (!flags.prometheus.empty()) {
    keeping.collectors.push_back(server::PrometheusCollector(UNIDLE_TRY(PrometheusOptionsFrom(flags)), outset,
                                                             flags.slurm || stored == Scheduler::kSlurm));
  }
  return {};
}

// The files alone, and all of them: --from is for the live sources.
Result<Records> ReadFiles(SourceFlags flags) {
  if (const auto store = std::ranges::find_if(flags.paths, store::Store::IsAt); store != flags.paths.end()) {
    return InputError(*store + " is a store; to serve it, write --store " + ForShell(*store));
  }
  flags.slurm = flags.kubernetes = false;
  flags.kubeconfig = flags.context = flags.prometheus = flags.from = "";
  return std::move(UNIDLE_TRY(Collect(flags)).records);
}

Status Import(Records records, Duration step, const std::string& path, store::Store& store) {
  std::vector<std::string> names;
  std::size_t count = 0;
  for (const Source& source : records.sources) {
    names.push_back(source.name);
    count += static_cast<std::size_t>(source.records);
  }
  std::ranges::sort(names);
  std::cerr << TerminalWarnings(records.notes);
  UNIDLE_TRY(store.Add(records, {.source = "files " + Join(names, "\n"), .step = step}));
  Log(fmt::format("Stored {} of {} in {}", Counted(count, "record"), Counted(names.size(), "file"), path));
  return {};
}

Status RunCommand(const ServeFlags& flags) {
  const SourceFlags& sources = flags.sources;
  if (sources.slurm && sources.wants_kubernetes()) {
    return InputError("a store holds one cluster, so give --slurm or --kubernetes");
  }
  server::ApiOptions api{.store_path = flags.store.empty() ? "unidle.db" : flags.store};
  api.prices = UNIDLE_TRY(flags.site.money.Prices());
  api.capacity = UNIDLE_TRY(flags.site.Capacity());
  api.times = sources.timezone.empty() ? TimeReader() : UNIDLE_TRY(TimeReader::InZone(sources.timezone));
  AddRequestReaders(flags.site.money, api);
  server::Keeping keeping;
  keeping.every = UNIDLE_TRY(LengthOf("--every", flags.every, "5m")).value_or(std::chrono::minutes{1});
  keeping.retention = UNIDLE_TRY(LengthOf("--retention", flags.retention, "400d"));
  const Time now = std::chrono::floor<std::chrono::seconds>(Now());
  server::Outset outset{.otherwise = now - kFirstPeriod,
                        .earliest = keeping.retention ? now - *keeping.retention : kDistantPast};
  outset.asked = UNIDLE_TRY(ParseMoment("--from", sources.from, api.times, now));
  const Duration step = UNIDLE_TRY(PrometheusOptionsFrom(sources)).step;
  server::Listening listening = flags.once ? server::Listening() : UNIDLE_TRY(ListeningFrom(flags));

  std::optional<Records> files = sources.paths.empty() ? std::nullopt : std::optional(UNIDLE_TRY(ReadFiles(sources)));
  store::Store store = UNIDLE_TRY(store::Store::OpenToWrite(api.store_path));
  if (files) {
    UNIDLE_TRY(Import(std::move(*files), step, api.store_path, store));
  }
  const store::Contents contents = UNIDLE_TRY(store.Describe());
  if (contents.revision == 0 && !sources.is_live()) {
    Log(api.store_path + " is empty; name files, or give --slurm, --kubernetes or --prometheus URL");
  }
  UNIDLE_TRY(AddCollectors(sources, outset, contents.scheduler, keeping));
  return flags.once ? server::CollectOnce(keeping, store)
                    : server::Serve(std::move(api), std::move(listening), keeping, store);
}

}  // namespace

Subcommand ServeCommand() {
  constexpr const char* kStore = "The store";
  constexpr const char* kAccess = "Access";
  const auto flags = std::make_shared<ServeFlags>();
  std::vector<Option> options = flags->sources.Options();
  std::erase_if(options, [](const Option& option) { return option.name == "--to"; });
  for (const auto& [name, help] :
       {std::pair("files", "Exports to store, gzipped or not, folders of them, or - for standard input"),
        std::pair("--from", "Read live sources from this time or age (where the store left off, or 30d)"),
        std::pair("--kubernetes", "Watch nodes and pods through the kubeconfig"),
        std::pair("--step", "Resolution of the telemetry that is kept (1m)")}) {
    std::ranges::find(options, name, &Option::name)->help = help;
  }
  std::ranges::copy(flags->site.Options(), std::back_inserter(options));
  options.insert(
      options.end(),
      {{"--store", &flags->store, "FILE", "Where the history is kept (unidle.db)", kStore, true},
       {"--every", &flags->every, "DURATION", "Time between readings of live sources (1m)", kStore},
       {"--retention", &flags->retention, "DURATION", "Delete history that is older (never)", kStore, true},
       {"--once", &flags->once, "", "Store the files and one reading, and exit", kStore},
       {"--listen", &flags->listen, "[ADDRESS:]PORT", "On loopback unless an address is given (9470)", kAccess},
       {"--token-file", &flags->token_file, "FILE", "A token on each line, perhaps with accounts=A,B", kAccess},
       {"--tls-cert", &flags->tls_cert, "FILE", "The certificate and its chain, in PEM", kAccess},
       {"--tls-key", &flags->tls_key, "FILE", "Its key", kAccess},
       {"--allow-host", &flags->allowed_hosts, "NAME", "A further name of this server; may be repeated", kAccess}});
  return {"serve", "Keep a cluster's history, with a dashboard and a REST API",
          "  unidle serve exports/\n"
          "  unidle serve --slurm --prometheus http://localhost:9090 --retention 400d\n"
          "  unidle serve --kubernetes --listen 0.0.0.0:9470 --token-file tokens --tls-cert tls.crt --tls-key tls.key",
          std::move(options), [flags] { return RunCommand(*flags); }};
}

}  // namespace unidle::cli
