#include "cli/run_data.h"

#include <fmt/core.h>

#include <cstdlib>
#include <iostream>
#include <memory>

#include "base/escape.h"
#include "cli/settings.h"
#include "node/stage/keeper.h"

namespace unidle::cli {
namespace {

namespace stage = node::stage;

constexpr const char* kStaging = "Staging data on this node";
constexpr const char* kDraining = "Draining checkpoints to shared storage";

// In one sweep, so that a path is never searched for placeholders itself.
std::string FillIn(std::string_view word, const std::vector<std::pair<std::string, std::string>>& paths) {
  std::string filled;
  while (!word.empty()) {
    const auto found = std::ranges::find_if(paths, [&](const auto& path) { return word.starts_with(path.first); });
    // ${staged} is the shell's.
    const bool fits = found != paths.end() && !filled.ends_with('$');
    filled += fits ? std::string_view(found->second) : word.substr(0, 1);
    word.remove_prefix(fits ? found->first.size() : 1);
  }
  return filled;
}

Status StageAll(const std::vector<std::string>& sources, stage::StageOptions staging, stage::Keeper& keeper,
                node::WrapOptions& options) {
  std::vector<std::pair<std::string, std::string>> paths;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    staging.source = sources[i];
    stage::Staged staged = UNIDLE_TRY(stage::Stage(staging));
    keeper.Add(std::move(staged.hold));
    std::cerr << (options.quiet ? StageWarnings(staged.summary) : StageText(staged.summary));
    const std::string& path = staged.summary.path;
    paths.emplace_back(fmt::format("{{staged{}}}", i + 1), path);
    setenv(fmt::format("UNIDLE_STAGED{}", i + 1).c_str(), path.c_str(), 1);
    if (i == 0) {
      paths.emplace_back("{staged}", path);
      setenv("UNIDLE_STAGED", path.c_str(), 1);
    }
  }
  for (std::string& word : options.command) {
    word = FillIn(word, paths);
  }
  return {};
}

Result<std::vector<stage::Route>> ParseRoutes(const DataFlags& flags, const stage::Path& cache) {
  std::vector<stage::Route> routes;
  for (const std::string& text : flags.drains) {
    stage::Route route = UNIDLE_TRY(stage::Route::Parse(text));
    const auto overlaps = [&](const stage::Path& other) {
      return std::ranges::any_of(std::array{route.local(), route.remote()}, [&](const stage::Path& end) {
        return stage::IsWithin(end, other) || stage::IsWithin(other, end);
      });
    };
    if (std::ranges::any_of(
            routes, [&](const stage::Route& other) { return overlaps(other.local()) || overlaps(other.remote()); })) {
      return InputError("--drain " + Quoted(text) + ": it overlaps another --drain");
    }
    if (!cache.empty() && overlaps(UNIDLE_TRY(stage::Cache::RootIn(cache)))) {
      return InputError("--drain " + Quoted(text) + ": it overlaps the staged sets; give it a folder of its own");
    }
    routes.push_back(std::move(route));
  }
  return routes;
}

}  // namespace

std::vector<Option> DataFlags::Options() {
  std::vector<Option> options = {
      {"--stage", &sources, "SOURCE", "Copy it first; the job gets the path as {staged} and $UNIDLE_STAGED", kStaging}};
  // A broken settings file must not fail a job that stages nothing.
  for (Option& option : cache.Options(kStaging)) {
    option.is_setting = false;
    options.push_back(std::move(option));
  }
  options.insert(
      options.end(),
      {{"--drain", &drains, "LOCAL:REMOTE", "Copy each file that the job finishes in LOCAL to REMOTE", kDraining},
       {"--drain-no-fetch", &drain_no_fetch, "", "Do not first copy REMOTE's files to LOCAL for the job to resume from",
        kDraining},
       {"--drain-deletes", &drain_deletes, "", "Delete in REMOTE what the job deletes, once newer files are safe",
        kDraining},
       {"--drain-clean", &drain_clean, "", "Empty LOCAL at the end, once all is safe", kDraining},
       {"--drain-patience", &drain_patience, "DURATION", "How long to retry after the job's end (5m)", kDraining}});
  return options;
}

Status DataFlags::Apply(node::WrapOptions& options) {
  for (const Option& option : Options()) {
    const bool is_for_drain = option.group == kDraining;
    if (IsGiven(option) && (is_for_drain ? drains : sources).empty()) {
      return InputError(option.name + (is_for_drain ? " goes with --drain" : " goes with --stage"));
    }
  }
  if (sources.empty() && drains.empty()) {
    return {};
  }
  const std::optional<Duration> patience = ParseDuration(drain_patience.empty() ? "5m" : drain_patience);
  if (!patience) {
    return InputError("--drain-patience " + Quoted(drain_patience) + ": write a duration such as 90s or 5m");
  }
  stage::StageOptions staging;
  if (!sources.empty()) {
    const Status settings = ApplySettings(cache.Options(kStaging));
    const Result<stage::StageOptions> read = cache.Read();
    if (!read) {
      return std::unexpected(settings ? read.error() : settings.error());
    }
    staging = *read;
  }
  std::vector<stage::Route> routes = UNIDLE_TRY(ParseRoutes(*this, staging.cache));

  const auto keeper = std::make_shared<stage::Keeper>();
  UNIDLE_TRY(StageAll(sources, staging, *keeper, options));
  for (stage::Route& route : routes) {
    UNIDLE_TRY(keeper->Add(std::move(route), {.fetch = !drain_no_fetch,
                                              .deletes = drain_deletes,
                                              .clean = drain_clean,
                                              .reports = !options.quiet,
                                              .patience = *patience}));
  }
  UNIDLE_TRY(keeper->Start());
  options.finish = [keeper] { return keeper->Finish(); };
  return {};
}

}  // namespace unidle::cli
