#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/file.h"
#include "base/time.h"

namespace unidle::node::agent {

struct ArchiveOptions {
  std::string folder;
  Duration rotate = std::chrono::days{1};
  Duration keep = std::chrono::days{90};
};

// Appends to HOST_20260105T100000Z.prom, and compresses it once the next is begun. Nodes can share the folder: only
// files with this host's names are touched.
class Archive {
 public:
  static Result<Archive> Open(const ArchiveOptions& options, const std::string& hostname);

  // All of the text or none of it.
  Status Append(Time time, std::string_view text);

 private:
  Archive(ArchiveOptions options, std::string hostname, File lock)
      : options_(std::move(options)), hostname_(std::move(hostname)), lock_(std::move(lock)) {}
  [[nodiscard]] std::optional<std::string_view> EndingOf(std::string_view name) const;
  void Tidy() const;

  ArchiveOptions options_;
  std::string hostname_;
  File lock_;
  std::string path_;  // Of the file that is being written.
  Span period_ = kNever;
};

}  // namespace unidle::node::agent
