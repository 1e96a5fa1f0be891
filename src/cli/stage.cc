#include "node/stage/stage.h"

#include <unistd.h>

#include <iostream>
#include <memory>

#include "base/escape.h"
#include "cli/cache_flags.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "node/process_tree.h"
#include "node/stage/keeper.h"

namespace unidle::cli {
namespace {

struct StageFlags {
  std::string source;
  CacheFlags cache;
  std::string hold;
  bool json = false;
  bool quiet = false;
};

Status RunCommand(const StageFlags& flags) {
  if (flags.source.empty()) {
    return InputError("name a source, as in: unidle stage /shared/imagenet --cache /local/scratch");
  }
  node::stage::StageOptions options = UNIDLE_TRY(flags.cache.Read());
  options.source = flags.source;
  const std::optional<int> holder = UNIDLE_TRY(WholeIfGiven("--hold", flags.hold, 1, INT32_MAX));
  if (holder && !node::SampleProcess(*holder)) {
    return InputError("--hold " + Quoted(flags.hold) + ": there is no such process");
  }
  node::stage::Staged staged = UNIDLE_TRY(node::stage::Stage(options));
  if (holder) {
    UNIDLE_TRY(node::stage::HoldWhileRunning(std::move(staged.hold), *holder));
  }
  if (flags.json) {
    if (RepairUtf8(staged.summary.path) != staged.summary.path) {
      return InputError("the copy's path is not UTF-8, so JSON cannot hold it; leave out --json");
    }
    return Print(StageJson(staged.summary));
  }
  std::cerr << (flags.quiet ? StageWarnings(staged.summary) : StageText(staged.summary));
  return Print((isatty(STDOUT_FILENO) == 1 ? ForTerminal(staged.summary.path) : staged.summary.path) + "\n");
}

}  // namespace

Subcommand StageCommand() {
  const auto flags = std::make_shared<StageFlags>();
  std::vector<Option> options = {
      {"source", &flags->source, "SOURCE", "A folder, a file, or an rclone remote such as store:bucket/path"}};
  std::ranges::move(flags->cache.Options("Options"), std::back_inserter(options));
  for (const auto& [name, former] :
       {std::pair("--stage-exclude", "--exclude"), std::pair("--stage-parallel", "--parallel")}) {
    std::ranges::find(options, name, &Option::name)->former = former;
  }
  options.insert(options.end(),
                 {{"--hold", &flags->hold, "PID", "Keep the copy as it is until this process ends, as in --hold $$"},
                  {"--quiet", &flags->quiet, "", "Print no summary on standard error"},
                  {"--json", &flags->json, "", "Print JSON instead of the path"}});
  return {"stage", "Copy a data set to this node's own disk, and print its path",
          "  DATA=$(unidle stage /shared/imagenet --cache /local/scratch --hold $$)\n"
          "  unidle stage store:bucket/corpus --cache /local/scratch --cache-size 2TB",
          options, [flags] { return RunCommand(*flags); }};
}

}  // namespace unidle::cli
