#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/time.h"

namespace unidle::checkpoint {

struct Gpu {
  std::string uuid;
  std::string name;
};

struct Machine {
  std::string architecture;
  std::string kernel;
  std::string criu;
  std::string driver;  // Empty, like `gpus`, unless the job uses CUDA.
  std::vector<Gpu> gpus;
};

struct Checksummed {
  std::string path;
  std::uint64_t bytes = 0;
  std::string crc;
};

// A file that the job had open for writing. Its checksum covers only the end.
struct WrittenFile : Checksummed {
  std::string modified;
  bool appends = false;  // CRIU takes such a file at any size.
  bool is_log = false;   // The job only ever writes at its end.
};

// A file in /dev/shm, which the image carries because the next machine will not have it.
struct SharedFile {
  std::vector<std::string> names;
  std::uint32_t mode = 0;
  std::uint32_t owner = 0;
  std::uint32_t group = 0;
};

// A pipe that leads out of the job, and the standard descriptor whose place it takes on a restore.
struct OuterPipe {
  std::uint64_t inode = 0;
  int descriptor = 0;
};

// All that unidle knows of an image beside CRIU's own files. docs/checkpoint.md describes the stored form.
struct Manifest {
  Time saved_at;
  Duration pause{};
  std::vector<std::string> command;
  std::string workdir;
  bool is_warm = false;
  std::string inputs;    // Of a warm image: a checksum over the sizes and dates of the files that its command names.
  bool is_kept = false;  // It ran in a namespace of ours.
  Machine machine;

  pid_t root = 0;
  std::vector<pid_t> ids;  // Of all its threads, groups and sessions.
  std::vector<pid_t> cuda_pids;
  bool is_shell_job = false;
  bool has_terminal = false;
  bool keeps_connections = false;
  std::vector<OuterPipe> pipes;
  std::vector<WrittenFile> written;
  std::vector<SharedFile> shared;
  std::vector<std::string> socket_folders;

  std::vector<Checksummed> files;  // Of the image.

  [[nodiscard]] std::uint64_t Bytes() const;
};

std::string ManifestText(const Manifest& manifest);
// kUnusable for one that a later release wrote; kInput for one that is damaged.
Result<Manifest> ParseManifest(std::string_view text);

}  // namespace unidle::checkpoint
