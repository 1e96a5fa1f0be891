#include "cli/checkpoint_flags.h"

#include <array>

#include "base/escape.h"
#include "base/text.h"
#include "cli/values.h"

namespace unidle::cli {
namespace {

constexpr const char* kStopping = "Carrying on after a stop";
constexpr const char* kCriu = "With CRIU (needs root)";
constexpr auto kClouds = std::to_array<std::string_view>({"aws", "gcp", "azure"});
// The three clouds have their metadata services at the same address.
constexpr const char* kMetadataService = "http://169.254.169.254";

Result<std::optional<Duration>> LengthIfGiven(const char* flag, const std::string& text) {
  const std::optional<double> seconds = UNIDLE_TRY(SecondsIfGiven(flag, text));
  if (seconds && !(DurationOf(*seconds) > Duration())) {
    return InputError(std::string(flag) + " " + Quoted(text) + " is out of range");
  }
  return seconds.and_then(DurationOf);
}

Status CheckAddress(const char* flag, const std::string& url) {
  if (!url.empty() && !url.starts_with("http://") && !url.starts_with("https://")) {
    return InputError(std::string(flag) + " " + Quoted(url) + ": the address must start with http:// or https://");
  }
  return {};
}

Result<SpotNotice> SpotFrom(const std::string& text) {
  const auto [cloud, given] = Cut(text, '=');
  std::string address(given.empty() ? kMetadataService : given);
  UNIDLE_TRY(CheckAddress("--spot-notice", address));
  address.erase(address.find_last_not_of('/') + 1);
  const std::size_t index = UNIDLE_TRY(OneOf("--spot-notice", std::string(cloud), kClouds));
  return SpotNotice{static_cast<Cloud>(index), address};
}

Status CheckTogether(CheckpointFlags& flags) {
  for (const Option& option : flags.Options()) {
    if (IsGiven(option) && !flags.criu && (option.group == kCriu || flags.signal.empty())) {
      return InputError(option.name +
                        (option.group == kCriu ? " goes with --criu" : " goes with --checkpoint-signal or --criu"));
    }
    if (IsGiven(option) && !flags.warm_start.empty() &&
        !IsOneOf(option.name, {"--criu", "--checkpoint-dir", "--checkpoint-keep", "--warm-start"})) {
      return InputError(option.name + " does not go with --warm-start, which saves only once");
    }
  }
  if (flags.criu && flags.folder.empty()) {
    return InputError("--criu needs --checkpoint-dir, a folder that outlasts the job");
  }
  if (flags.criu && !flags.done.empty()) {
    return InputError("--checkpoint-done is for a job that saves itself, without --criu");
  }
  if (!flags.mtbf.empty() && flags.every != "auto") {
    return InputError("--node-mttf goes with --checkpoint-every auto");
  }
  return CheckAddress("--warm-start", flags.warm_start);
}

}  // namespace

std::vector<Option> CheckpointFlags::Options() {
  return {
      {"--checkpoint-signal", &signal, "SIGNAL",
       "That makes the job save itself; with --criu, that makes unidle save it", kStopping},
      {"--checkpoint-wait", &wait, "DURATION", "The longest that a save takes (5m)", kStopping},
      {"--checkpoint-done", &done, "FILE", "That the job writes last, if it does not exit after saving", kStopping},
      {"--spot-notice", &spot, "CLOUD[=URL]", "Ask aws, gcp or azure whether this machine is being taken away",
       kStopping},
      {"--max-requeues", &max_requeues, "N", "Of a Slurm job (100)", kStopping},
      {"--criu", &criu, "", "Save the job as it is, and resume it when this command is run again", kCriu},
      {"--checkpoint-dir", &folder, "FOLDER", "For this job's images", kCriu},
      {"--checkpoint-every", &every, "DURATION|auto", "Also save this often; auto is the Young/Daly optimum", kCriu},
      Formerly("--mtbf",
               {"--node-mttf", &mtbf, "DURATION", "Mean time between the node's failures, for auto (24h)", kCriu}),
      {"--checkpoint-keep", &keep, "N", "Images to keep (2)", kCriu},
      {"--warm-start", &warm_start, "URL", "Save a server once this answers, and start it from there next time", kCriu},
  };
}

Result<Checkpointing> CheckpointFlags::Settings() {
  UNIDLE_TRY(CheckTogether(*this));
  Checkpointing settings{
      .criu = criu, .done_file = done, .folder = folder, .every_auto = every == "auto", .ready_url = warm_start};
  if (!signal.empty() && !ParseCheckpointSignal(signal)) {
    return InputError("--checkpoint-signal " + Quoted(signal) +
                      ": name one that a job can handle, such as USR1, USR2, TERM or INT");
  }
  settings.signal = ParseCheckpointSignal(signal).value_or(0);
  settings.wait = UNIDLE_TRY(LengthIfGiven("--checkpoint-wait", wait)).value_or(settings.wait);
  settings.every = UNIDLE_TRY(LengthIfGiven("--checkpoint-every", settings.every_auto ? "" : every));
  settings.mtbf = UNIDLE_TRY(LengthIfGiven("--node-mttf", mtbf)).value_or(settings.mtbf);
  settings.keep = UNIDLE_TRY(WholeIfGiven("--checkpoint-keep", keep, 1, kMostImages)).value_or(settings.keep);
  settings.max_requeues =
      UNIDLE_TRY(WholeIfGiven("--max-requeues", max_requeues, 0, 1'000'000)).value_or(settings.max_requeues);
  if (!spot.empty()) {
    settings.spot = UNIDLE_TRY(SpotFrom(spot));
  }
  return settings;
}

}  // namespace unidle::cli
