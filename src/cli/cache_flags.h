#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "node/stage/stage.h"

namespace unidle::cli {

// What `unidle stage` and `unidle run --stage` both take.
struct CacheFlags {
  std::vector<Option> Options(const char* group);
  // All but the source.
  [[nodiscard]] Result<node::stage::StageOptions> Read() const;

 private:
  std::string cache_;
  std::string cache_size_;
  std::string keep_free_;
  std::string parallel_;
  std::vector<std::string> excluded_;
};

}  // namespace unidle::cli
