#include "node/stage/source.h"

#include <fnmatch.h>

namespace unidle::node::stage {

bool LooksRemote(std::string_view text) {
  const std::size_t colon = text.find(':');
  return colon != std::string_view::npos && !text.substr(0, std::min(colon, text.find(','))).contains('/');
}

bool IsExcluded(const std::string& path, const std::vector<std::string>& patterns) {
  return std::ranges::any_of(patterns, [&](std::string pattern) {
    if (pattern.ends_with('/')) {
      pattern.pop_back();
    }
    if (pattern.starts_with("./")) {
      pattern.erase(0, 1);
    }
    const std::string subject = pattern.contains('/') ? path : NameOf(path);
    return fnmatch(pattern.c_str() + (pattern.starts_with('/') ? 1 : 0), subject.c_str(), FNM_PATHNAME) == 0;
  });
}

}  // namespace unidle::node::stage
