#include "advice/audit.h"

#include <memory>

#include "base/escape.h"
#include "base/input_limits.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/sources.h"
#include "clients/export_guide.h"

namespace unidle::cli {
namespace {

struct AuditFlags {
  SourceFlags sources;
  OutputFlags output;
  std::vector<std::string> prices;
  std::string currency;
  std::string gpus;
  std::string nodes;
  std::string user;
  std::string job;
  bool anonymize = false;
  bool no_replay = false;
  bool how_to_export = false;
};

Result<StatedCapacity> CapacityFrom(const AuditFlags& flags) {
  StatedCapacity capacity;
  if (!flags.gpus.empty() && !flags.nodes.empty()) {
    return InputError("--gpus and --nodes both give the capacity; choose one");
  }
  if (!flags.nodes.empty()) {
    capacity.node_sizes = UNIDLE_TRY(ParseNodeSizes(flags.nodes));
  }
  if (flags.gpus.empty()) {
    return capacity;
  }
  capacity.gpus = ParseNumber(flags.gpus);
  if (capacity.gpus < 0.001 || capacity.gpus > 10 * limits::kGpusPerRecord) {
    return InputError("--gpus " + Quoted(flags.gpus) + ": write a number above 0");
  }
  return capacity;
}

Status RunCommand(const AuditFlags& flags) {
  if (flags.how_to_export) {
    return Print(ExportGuide());
  }
  UNIDLE_TRY(CheckOutputFlags(flags.output));
  AuditOptions options{.user = flags.user, .job = flags.job, .anonymize = flags.anonymize};
  options.prices = UNIDLE_TRY(PriceList::Parse(flags.prices, flags.currency.empty() ? "USD" : flags.currency));
  options.capacity = UNIDLE_TRY(CapacityFrom(flags));
  Collected collected = UNIDLE_TRY(Collect(flags.sources));
  options.from = collected.from;
  options.to = collected.to;
  const Result<Audit> audit = RunAudit(std::move(collected.records), options);
  return audit ? Emit(*audit, flags.output) : std::unexpected(audit.error());
}

}  // namespace

Subcommand AuditCommand() {
  const auto flags = std::make_shared<AuditFlags>();
  std::vector<Option> options = flags->sources.Options();
  options.insert(
      options.end(),
      {
          {"--how-to-export", &flags->how_to_export, "", "Print the export commands for a machine without unidle"},
          {"--no-replay", &flags->no_replay, "", "Do not price fixes by replay (this version never does)"},
          {"--gpus", &flags->gpus, "N", "Capacity as a count of GPUs, where there is no node list",
           "Capacity and money"},
          {"--nodes", &flags->nodes, "COUNTxGPUS", "Capacity as nodes, such as 90x8 or 4x8,10x2", "Capacity and money"},
          {"--price", &flags->prices, "[MODEL=]PRICE", "For a GPU-hour, such as 2.50 or h100=3.10,a100=1.80",
           "Capacity and money", true},
          {"--currency", &flags->currency, "CODE", "Of --price (USD)", "Capacity and money", true},
          {"--user", &flags->user, "NAME", "Show one user's share", "Output"},
          {"--job", &flags->job, "ID", "Show one job's, array's or pod's share", "Output"},
          {"--by", &flags->output.by, "DIMENSION",
           "A table by user, account, partition, node, gpu_model, outcome or kind", "Output"},
          {"--details", &flags->output.details, "", "Every finding, with its evidence, owners and fix", "Output"},
          {"--anonymize", &flags->anonymize, "", "Replace user, account and job names", "Output"},
          {"--json", &flags->output.json, "", "Print JSON", "Output"},
          {"--csv", &flags->output.csv, "", "Print the ledger of each group as CSV", "Output"},
          {"--html", &flags->output.html, "FILE", "Also write a self-contained page", "Output"},
      });
  return {"audit", "Account for every GPU-hour of a cluster, and say what to do first",
          "  unidle audit --slurm --prometheus http://localhost:9090 --html report.html\n"
          "  unidle audit exports/ --price h100=3.10,a100=1.80 --details\n"
          "  unidle audit jobs.csv --columns gpus=cards,duration=runtime:min --nodes 90x8",
          std::move(options), [flags] { return RunCommand(*flags); }};
}

}  // namespace unidle::cli
