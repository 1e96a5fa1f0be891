#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "node/stage/stage.h"

namespace unidle::cli {

// What `unidle stage` and `unidle run --stage` both take.
struct CacheFlags {
  // `prefix` starts the names that would be too general among the flags of `run`.
  explicit CacheFlags(std::string prefix) : prefix_(std::move(prefix)) {}

  std::vector<Option> Options(const char* group);
  // All but the source.
  [[nodiscard]] Result<node::stage::StageOptions> Read() const;

 private:
  std::string prefix_;
  std::string cache_;
  std::string cache_size_;
  std::string keep_free_;
  std::string parallel_;
  std::vector<std::string> excluded_;
};

}  // namespace unidle::cli
