#include "cli/cache_flags.h"

#include "cli/values.h"

namespace unidle::cli {
namespace {

Result<std::optional<std::int64_t>> Size(const char* flag, const std::string& text) {
  const std::optional<double> bytes = UNIDLE_TRY(BytesIfGiven(flag, text));
  return bytes ? std::optional(static_cast<std::int64_t>(std::min(*bytes, 1e18))) : std::nullopt;
}

}  // namespace

std::vector<Option> CacheFlags::Options(const char* group) {
  return {
      {"--cache", &cache_, "FOLDER", "A folder on this node's own disk", group, true},
      {"--cache-size", &cache_size_, "SIZE", "Evict sets to stay within this, such as 500GB", group, true},
      {"--keep-free", &keep_free_, "SIZE", "Evict sets to leave this free (5% of the disk, at most 1GiB)", group, true},
      {"--stage-exclude", &excluded_, "PATTERN", "Leave out such names or paths, as in '*.log'", group},
      {"--stage-parallel", &parallel_, "N", "Requests to the source at once (32)", group}};
}

Result<node::stage::StageOptions> CacheFlags::Read() const {
  if (cache_.empty()) {
    return InputError("name a folder on this node's own disk with --cache FOLDER, or in UNIDLE_CACHE");
  }
  node::stage::StageOptions options{.cache = cache_, .excluded = excluded_};
  options.limits.most_bytes = UNIDLE_TRY(Size("--cache-size", cache_size_));
  options.limits.keep_free_bytes = UNIDLE_TRY(Size("--keep-free", keep_free_));
  const std::optional<int> threads = UNIDLE_TRY(WholeIfGiven("--stage-parallel", parallel_, 1, 256));
  options.threads = static_cast<std::size_t>(threads.value_or(32));
  return options;
}

}  // namespace unidle::cli
