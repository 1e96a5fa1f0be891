#include "advice/audit.h"

#include <algorithm>
#include <memory>

#include "advice/placeholders.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/sources.h"
#include "cli/values.h"
#include "clients/export_guide.h"
#include "report/command_line.h"

namespace unidle::cli {
namespace {

struct AuditFlags {
  SourceFlags sources;
  OutputFlags output;
  SiteFlags site;
  std::string user;
  std::string job;
  std::vector<std::string> accounts;
  bool anonymize = false;
  bool no_replay = false;
  bool how_to_export = false;
};

NamedSources NamesOf(SourceFlags sources, SiteFlags site) {
  constexpr std::size_t kMostPaths = 8;
  sources.prometheus = sources.prometheus.empty() ? "" : DisplayUrl(sources.prometheus);
  std::vector<Option> options = sources.Options();
  std::ranges::copy(site.Options(), std::back_inserter(options));
  const auto given = [&](Words starts) {
    std::vector<std::string> words = GivenWords(options);
    std::erase_if(words, [&](const std::string& word) {
      return std::ranges::none_of(starts, [&](std::string_view start) { return word.starts_with(start); });
    });
    return FlagsForShell(words);
  };
  const auto is_gone = [](const std::string& path) { return path.starts_with('-') || path.starts_with("/dev/"); };
  const bool can_repeat = sources.paths.size() <= kMostPaths && std::ranges::none_of(sources.paths, is_gone);
  return {.all = can_repeat ? given({""}) : "",
          .prometheus = sources.prometheus.empty() ? "" : given({"--prometheus"}),
          .kubernetes = given({"--kubeconfig", "--context"})};
}

Status RunCommand(const AuditFlags& flags) {
  if (flags.how_to_export) {
    return Print(ExportGuide());
  }
  UNIDLE_TRY(CheckOutputFlags(flags.output));
  if (std::ranges::count(flags.accounts, "") > 0) {
    return InputError("--account needs a name");
  }
  AuditOptions options{.user = flags.user,
                       .job = flags.job,
                       .accounts = flags.accounts,
                       .anonymize = flags.anonymize,
                       .replay = !flags.no_replay};
  options.prices = UNIDLE_TRY(flags.site.money.Prices());
  options.capacity = UNIDLE_TRY(flags.site.Capacity());
  Collected collected = UNIDLE_TRY(Collect(flags.sources));
  options.from = collected.from;
  options.to = collected.to;
  Progress progress;
  Result<Audit> audit = RunAudit(std::move(collected.records), options, progress);
  progress.Clear();
  // The JSON is the API's too, and does not depend on how the input was named.
  if (audit && !flags.anonymize && !flags.output.json) {
    FillInSources(NamesOf(flags.sources, flags.site), *audit);
  }
  return audit ? Emit(*audit, flags.output) : std::unexpected(audit.error());
}

}  // namespace

Subcommand AuditCommand() {
  const auto flags = std::make_shared<AuditFlags>();
  std::vector<Option> options = flags->sources.Options();
  std::ranges::copy(flags->site.Options(), std::back_inserter(options));
  options.insert(
      options.end(),
      {
          {"--how-to-export", &flags->how_to_export, "", "Print the export commands for a machine without unidle"},
          {"--no-replay", &flags->no_replay, "",
           "Do not measure what each fix gives back, which takes most of the time"},
          {"--user", &flags->user, "NAME", "Show one user's share", "Output"},
          {"--account", &flags->accounts, "NAME", "Show one account's or namespace's share; may be repeated", "Output"},
          {"--job", &flags->job, "ID", "Show one job's, array's or pod's share", "Output"},
          {"--by", &flags->output.by, "DIMENSION",
           "A table by user, account, partition, node, gpu_model, outcome or kind", "Output"},
          {"--details", &flags->output.details, "", "Every finding, with its evidence, owners and fix", "Output"},
          {"--anonymize", &flags->anonymize, "", "Replace user, account and job names", "Output"},
          {"--json", &flags->output.json, "", "Print JSON", "Output"},
          {"--csv", &flags->output.csv, "", "Print the ledger of each group as CSV", "Output"},
          {"--html", &flags->output.html, "FILE", "Also write a self-contained page", "Output"},
      });
  return {"audit", "Account for every GPU-hour, and say what to do first",
          "  unidle audit --slurm --prometheus http://localhost:9090 --html report.html\n"
          "  unidle audit exports/ --price h100=3.10,a100=1.80 --details\n"
          "  unidle audit jobs.csv --columns gpus=cards,duration=runtime:min --nodes 90x8",
          std::move(options), [flags] { return RunCommand(*flags); }};
}

}  // namespace unidle::cli
