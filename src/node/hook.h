#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "model/torch_process.h"

namespace unidle::node {

struct TraceRequest {
  std::filesystem::path folder;  // Empty for no trace.
  int after = 10;
  int steps = 5;
};

// The folder through which the hook reaches the job's Python processes, and their records come back.
class Hook {
 public:
  // Unpacks the hook into a hidden folder in `place`, and puts that first on our PYTHONPATH. Ranks on other nodes find
  // it if `place` is shared.
  static Result<Hook> Install(const std::filesystem::path& place, const TraceRequest& trace);

  [[nodiscard]] bool SawTorch() const;
  // The latest record of each process, by rank. Records outlive their files, which the job may delete.
  std::vector<TorchProcess> Processes();
  void Remove() const;

 private:
  explicit Hook(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::filesystem::path folder_;
  std::map<std::string, TorchProcess> records_;
};

// Writes the files of python/ to a folder, and puts it first on our PYTHONPATH.
Status UnpackHook(const std::filesystem::path& folder);

struct EmbeddedFile {
  std::string_view path;
  std::string_view content;
};

// The files of python/, embedded at build time.
std::span<const EmbeddedFile> HookFiles();

}  // namespace unidle::node
