#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "node/process_tree.h"

namespace unidle::checkpoint {

struct Descriptor {
  int number = 0;
  std::string target;  // As /proc names it.
  struct stat status{};
  int flags = 0;
  std::uint64_t position = 0;
};

struct Mapping {
  std::string path;
  std::uint64_t inode = 0;
};

struct Holder {
  node::ProcessSample process;
  pid_t group = 0;
  pid_t session = 0;
  pid_t tracer = 0;
  std::uint64_t own_bytes = 0;  // Of memory that no file backs.
  std::vector<pid_t> threads;
  std::vector<Descriptor> descriptors;
  std::vector<Mapping> mappings;

  [[nodiscard]] bool Opens(std::string_view prefix) const;
  [[nodiscard]] bool Maps(std::string_view part_of_path) const;
};

// What a process and its descendants hold, as far as /proc shows it. It is exact only while they are stopped.
struct Holdings {
  std::vector<Holder> processes;  // The root first; empty if it has gone.
  int inner_connections = 0;      // Ends of TCP connections whose other end is in the tree too.
  int outer_connections = 0;
  std::set<std::string> socket_paths;

  static Holdings Of(pid_t root);
  [[nodiscard]] std::uint64_t OwnBytes() const;
};

// The value in a line such as "TracerPid:\t0"; empty if there is none.
std::string ProcField(std::string_view text, std::string_view key);
// Empty if it cannot be read.
std::string ReadProc(pid_t pid, std::string_view name);

}  // namespace unidle::checkpoint
