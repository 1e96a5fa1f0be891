#include <algorithm>
#include <iostream>
#include <memory>

#include "base/escape.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "report/pack_report.h"
#include "report/terminal.h"

namespace unidle::cli {
namespace {

struct PackFlags {
  std::vector<std::string> files;
  std::string policy;
  std::string mix;
  std::string placements;
  std::string seeds;
  std::string seed = "1";
  std::string inflate;
  std::string html;
  bool protocol = false;
  bool learn = false;
  bool json = false;
};

Result<std::vector<placement::Policy>> PoliciesFrom(std::string_view list) {
  std::vector<placement::Policy> policies;
  for (const std::string_view name :
       Split(list == "all" ? "random,dotprod,gpu-clustering,gpu-packing,bestfit,fgd,unidle" : list, ',')) {
    const auto* found = std::ranges::find(placement::kPolicyNames, Squash(name), Squash);
    if (found == placement::kPolicyNames.end()) {
      return InputError("--policy " + Quoted(name) + ": choose all, or from " +
                        Join({placement::kPolicyNames.begin(), placement::kPolicyNames.end()}, ", "));
    }
    const auto policy = static_cast<placement::Policy>(found - placement::kPolicyNames.begin());
    if (std::ranges::count(policies, policy) == 0) {
      policies.push_back(policy);
    }
  }
  return policies;
}

Result<replay::PackingOptions> OptionsFrom(const PackFlags& flags) {
  const bool protocol = flags.protocol || !flags.seeds.empty() || !flags.inflate.empty();
  replay::PackingOptions options{.learn = flags.learn};
  const char* usual = flags.placements.empty() ? "all" : "unidle";
  options.policies = UNIDLE_TRY(PoliciesFrom(flags.policy.empty() ? usual : flags.policy));
  options.first_seed = static_cast<std::uint64_t>(UNIDLE_TRY(WholeNumber("--seed", flags.seed, 0, INT32_MAX)));
  if (protocol) {
    std::string percent = flags.inflate.empty() ? "130" : flags.inflate;
    std::erase(percent, '%');
    options.inflate_to = UNIDLE_TRY(WholeNumber("--inflate", percent, 10, 1000)) / 100.0;
    options.seeds =
        static_cast<std::size_t>(UNIDLE_TRY(WholeNumber("--seeds", flags.seeds.empty() ? "10" : flags.seeds, 1, 1000)));
  }
  if (!flags.placements.empty() && (protocol || options.policies.size() > 1)) {
    return InputError(
        "--placements records one run: name one --policy, and leave out --protocol, --seeds and --inflate");
  }
  if (flags.learn && !flags.mix.empty()) {
    return InputError("--mix tells the policies the mix, and --learn keeps it from them; choose one");
  }
  return options;
}

Status RunCommand(const PackFlags& flags) {
  if (flags.files.size() != 2) {
    return InputError("name two files, the nodes and then the pods; see --help");
  }
  const replay::PackingOptions options = UNIDLE_TRY(OptionsFrom(flags));
  UNIDLE_TRY(CheckPageTarget(flags.html));
  UNIDLE_TRY(CheckTableTarget("--placements", flags.placements, "pod,node,gpus"));
  Progress progress;
  progress.Show("Packing");
  PackingProblem problem = UNIDLE_TRY(ReadPackingProblem(flags.files[0], flags.files[1], flags.mix));
  const replay::Packing packing = UNIDLE_TRY(replay::Pack(std::move(problem), options));
  progress.Clear();
  std::cerr << TerminalWarnings(packing.problem.notes);
  if (!flags.placements.empty()) {
    UNIDLE_TRY(WriteWholeFile(flags.placements, PlacementsCsv(packing)));
  }
  if (!flags.html.empty()) {
    UNIDLE_TRY(WriteWholeFile(flags.html, HtmlReport(packing)));
  }
  return Print(flags.json ? JsonReport(packing) : TerminalReport(packing, WantsColour()));
}

}  // namespace

Subcommand PackCommand() {
  const auto flags = std::make_shared<PackFlags>();
  constexpr const char* kProtocol = "The protocol of the FGD paper";
  return {
      "pack",
      "Compare how full each placement policy gets a cluster",
      "  unidle pack nodes.csv pods.csv\n"
      "  unidle pack nodes.csv pods.csv --policy unidle --placements placed.csv\n"
      "  unidle pack nodes.csv pods.csv --protocol --html packing.html",
      {
          {"files", &flags->files, "NODES PODS",
           "Tables of nodes (sn, cpu_milli, memory_mib, gpu, model, and perhaps rack) and of pods (name, cpu_milli, "
           "memory_mib, num_gpu, gpu_milli, and perhaps gpu_spec, mig_profile, gang)"},
          {"--policy", &flags->policy, "NAME,...",
           "random, dotprod, gpu-clustering, gpu-packing, bestfit, fgd, unidle (all of these), tightest or spread"},
          {"--mix", &flags->mix, "PODS", "The workload's mix, in advance; otherwise it is learnt from the pods so far"},
          {"--seed", &flags->seed, "N", "The first seed (1)"},
          {"--protocol", &flags->protocol, "", "Shuffle and inflate the pods for each seed, and tell policies the mix",
           kProtocol},
          {"--seeds", &flags->seeds, "N", "How many seeds (10)", kProtocol},
          {"--inflate", &flags->inflate, "PERCENT", "Of the GPUs, that the pods ask for (130)", kProtocol},
          {"--learn", &flags->learn, "", "Do not tell policies the mix", kProtocol},
          {"--placements", &flags->placements, "FILE", "Write pod,node,gpus for each placed pod", "Output"},
          {"--json", &flags->json, "", "Print JSON", "Output"},
          {"--html", &flags->html, "FILE", "Also write a self-contained page with the plots", "Output"},
      },
      [flags] { return RunCommand(*flags); }};
}

}  // namespace unidle::cli
