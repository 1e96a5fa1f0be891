#pragma once

#include <array>
#include <filesystem>
#include <string>

#include "node/checkpoint/shelf.h"

namespace unidle::checkpoint {

// CRIU inherits our blocked signals, which keeps a signal to every process from cutting it short. It needs two of them.
void UnblockForCriu();

// The criu program: $UNIDLE_CRIU, or else the one on PATH or in /usr/sbin.
class Criu {
 public:
  // Fails, with what to do about it, unless it works on this kernel with our privileges.
  static Result<Criu> Find();

  [[nodiscard]] const std::string& version() const { return version_; }
  // Leaves the job stopped if it succeeds, and as it was if not.
  [[nodiscard]] Status Dump(const Manifest& manifest, const std::filesystem::path& draft, bool has_sockets) const;
  // The job is left running, as an orphan. `streams` are the pipes that take the place of its outer ones.
  [[nodiscard]] Status Restore(const Image& image, const std::array<File, 3>& streams) const;

 private:
  [[nodiscard]] Status Run(std::vector<std::string> arguments, const Manifest& manifest) const;

  std::string program_;
  std::string version_;
};

}  // namespace unidle::checkpoint
