#pragma once

#include <array>
#include <string>
#include <vector>

#include "node/checkpoint/criu.h"
#include "node/checkpoint/shelf.h"

// The steps of one save and of one restore, in order. The caller keeps signals from cutting them short.
namespace unidle::checkpoint {

// What tells one job's images from another's.
struct Identity {
  std::vector<std::string> command;
  std::string workdir;
  bool is_warm = false;
  std::string inputs;
  bool is_kept = false;

  static Identity Of(const Manifest& manifest);
  static Identity OfProcess(pid_t pid);
};

Status CheckBelongs(const Image& image, const Identity& job);

enum class Afterwards : std::uint8_t { kResume, kKill };

struct Saved {
  Result<Image> image;
  // Fails if the job should have gone on, and its GPU state could not be put back.
  Status running;
};

// The job is killed only once its image is safe.
Saved Save(const Criu& criu, const Shelf& shelf, pid_t root, const Identity& job, Afterwards afterwards);

// Returns the map of GPUs that Restore needs, or why this machine will not do.
Result<std::string> CheckFits(const Image& image);
Status Restore(const Criu& criu, const Image& image, const std::string& device_map, const std::array<File, 3>& streams);

// "/ckpt/unidle-image-000003 (1.2 GiB, paused 0.8 s)"
std::string Describe(const Image& image);

}  // namespace unidle::checkpoint
