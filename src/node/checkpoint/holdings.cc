#include "node/checkpoint/holdings.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "base/input_limits.h"
#include "base/text.h"

namespace unidle::checkpoint {
namespace {

namespace fs = std::filesystem;

std::uint64_t Unsigned(std::string_view text, int base = 10) {
  return std::strtoull(std::string(text).c_str(), nullptr, base);
}

// What follows the first `count` words. Paths in /proc's tables come last, and may hold spaces.
std::string_view After(std::string_view line, std::size_t count) {
  const std::vector<std::string_view> words = SplitWords(line);
  return words.size() > count ? line.substr(static_cast<std::size_t>(words[count].data() - line.data())) : "";
}

std::vector<Descriptor> DescriptorsOf(pid_t pid) {
  std::vector<Descriptor> descriptors;
  for (const int number : node::NumberedIn(fmt::format("/proc/{}/fd", pid))) {
    const std::string link = fmt::format("/proc/{}/fd/{}", pid, number);
    const std::string info = ReadProc(pid, fmt::format("fdinfo/{}", number));
    std::error_code gone;
    Descriptor descriptor{.number = number,
                          .target = fs::read_symlink(link, gone),
                          .flags = static_cast<int>(Unsigned(ProcField(info, "flags"), 8)),
                          .position = Unsigned(ProcField(info, "pos"))};
    if (!gone && stat(link.c_str(), &descriptor.status) == 0) {
      descriptors.push_back(std::move(descriptor));
    }
  }
  return descriptors;
}

Holder HolderOf(const node::ProcessSample& process) {
  const std::string status = ReadProc(process.pid, "status");
  Holder holder{.process = process,
                .group = getpgid(process.pid),
                .session = getsid(process.pid),
                .tracer = static_cast<pid_t>(Unsigned(ProcField(status, "TracerPid"))),
                .own_bytes = 1024 * (Unsigned(ProcField(status, "RssAnon")) + Unsigned(ProcField(status, "RssShmem")) +
                                     Unsigned(ProcField(status, "VmSwap"))),
                .threads = node::NumberedIn(fmt::format("/proc/{}/task", process.pid)),
                .descriptors = DescriptorsOf(process.pid)};
  const std::string maps = ReadProc(process.pid, "maps");
  for (const std::string_view line : Split(maps, '\n')) {
    const std::string_view path = After(line, 5);
    if (path.starts_with('/') && (holder.mappings.empty() || holder.mappings.back().path != path)) {
      holder.mappings.push_back({std::string(path), Unsigned(SplitWords(line)[4])});
    }
  }
  return holder;
}

// An IPv4 peer of an IPv6 socket is written with a prefix.
std::string PlainAddress(std::string_view address) {
  constexpr std::string_view kMapped = "0000000000000000FFFF0000";
  return std::string(address.substr(address.starts_with(kMapped) ? kMapped.size() : 0));
}

void AddSockets(pid_t root, Holdings& holdings) {
  std::set<std::uint64_t> inodes;
  for (const Holder& holder : holdings.processes) {
    for (const Descriptor& descriptor : holder.descriptors) {
      if (S_ISSOCK(descriptor.status.st_mode)) {
        inodes.insert(descriptor.status.st_ino);
      }
    }
  }
  if (inodes.empty()) {
    return;
  }
  std::set<std::pair<std::string, std::string>> ends;
  const std::string connections = ReadProc(root, "net/tcp") + ReadProc(root, "net/tcp6");
  for (const std::string_view line : Split(connections, '\n')) {
    const std::vector<std::string_view> words = SplitWords(line);
    if (words.size() > 9 && words[3] == "01" && inodes.contains(Unsigned(words[9]))) {
      ends.emplace(PlainAddress(words[1]), PlainAddress(words[2]));
    }
  }
  for (const auto& [near, far] : ends) {
    ++(ends.contains({far, near}) ? holdings.inner_connections : holdings.outer_connections);
  }
  const std::string sockets = ReadProc(root, "net/unix");
  for (const std::string_view line : Split(sockets, '\n')) {
    if (After(line, 7).starts_with('/') && inodes.contains(Unsigned(SplitWords(line)[6]))) {
      holdings.socket_paths.emplace(After(line, 7));
    }
  }
}

}  // namespace

std::string ReadProc(pid_t pid, std::string_view name) {
  return ReadWholeFile(fmt::format("/proc/{}/{}", pid, name), limits::kDocumentBytes).value_or("");
}

std::string ProcField(std::string_view text, std::string_view key) {
  for (const std::string_view line : Split(text, '\n')) {
    if (const auto [name, value] = Cut(line, ':'); name == key) {
      return std::string(Trim(value));
    }
  }
  return "";
}

bool Holder::Opens(std::string_view prefix) const {
  return std::ranges::any_of(descriptors, [&](const Descriptor& each) { return each.target.starts_with(prefix); });
}

bool Holder::Maps(std::string_view part_of_path) const {
  return std::ranges::any_of(mappings, [&](const Mapping& each) { return each.path.contains(part_of_path); });
}

Holdings Holdings::Of(pid_t root) {
  Holdings holdings;
  std::ranges::transform(node::SampleTree(root), std::back_inserter(holdings.processes), HolderOf);
  AddSockets(root, holdings);
  return holdings;
}

std::uint64_t Holdings::OwnBytes() const {
  std::uint64_t sum = 0;
  for (const Holder& holder : processes) {
    sum += holder.own_bytes;
  }
  return sum;
}

}  // namespace unidle::checkpoint
