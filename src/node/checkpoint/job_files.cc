#include "node/checkpoint/job_files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/crc.h"
#include "base/input_limits.h"
#include "base/text.h"
#include "node/checkpoint/say.h"

namespace unidle::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSharedMemory = "/dev/shm/";
constexpr std::uint64_t kEndBytes = 65536;
constexpr std::size_t kMostInputs = 1000;

std::string Modified(const struct stat& status) {
  return fmt::format("{}.{:09}", status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

Result<std::string> CrcOfEnd(const std::string& path, std::uint64_t bytes) {
  const File file = UNIDLE_TRY(File::Open(path));
  return CrcOfFile(file, bytes - std::min(bytes, kEndBytes), bytes);
}

Status CopyFrom(const fs::path& source, std::uint64_t offset, const fs::path& target, int flags = 0) {
  const File from = UNIDLE_TRY(File::Open(source));
  const File to(open(target.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW | flags, S_IRUSR | S_IWUSR));
  Status copied = to.is_open() ? Status() : ExternalError(SystemError());
  std::string block;
  for (const std::uint64_t end = from.Size(); copied && offset < end; offset += block.size()) {
    block.resize(std::min<std::uint64_t>(limits::kMib, end - offset));
    copied = from.ReadAt(offset, block);
    copied = copied ? to.Write(block) : copied;
  }
  if (!copied || fsync(to.descriptor()) != 0) {
    const std::string cause = copied ? SystemError() : copied.error().message;
    if (to.is_open()) {
      unlink(target.c_str());
    }
    return ExternalError(fmt::format("cannot copy {} to {}: {}", source.string(), target.string(), cause));
  }
  return {};
}

void NoteWritten(const Descriptor& descriptor, std::map<std::string, WrittenFile>& files) {
  const int access = descriptor.flags & O_ACCMODE;
  if (!S_ISREG(descriptor.status.st_mode) || descriptor.status.st_nlink == 0 || access == O_RDONLY ||
      descriptor.target.starts_with(kSharedMemory)) {
    return;
  }
  const auto bytes = static_cast<std::uint64_t>(descriptor.status.st_size);
  const Result<std::string> crc = CrcOfEnd(descriptor.target, bytes);
  if (!crc) {
    return;  // It is left to CRIU.
  }
  const bool appends = (descriptor.flags & O_APPEND) != 0;
  const WrittenFile first{{descriptor.target, bytes, *crc}, Modified(descriptor.status), true, true};
  WrittenFile& file = files.try_emplace(descriptor.target, first).first->second;
  file.appends = file.appends && appends && access == O_WRONLY;
  // A database is open for reading too, and writes anywhere without moving its position.
  file.is_log = file.is_log && (appends || (descriptor.position == bytes && (access == O_WRONLY || bytes > 0)));
}

// The names in /dev/shm of each file there that the job holds.
std::map<std::uint64_t, std::vector<std::string>> SharedNames(const Holdings& holdings) {
  std::set<std::uint64_t> inodes;
  for (const Holder& holder : holdings.processes) {
    for (const Descriptor& descriptor : holder.descriptors) {
      inodes.insert(descriptor.target.starts_with(kSharedMemory) ? descriptor.status.st_ino : 0);
    }
    for (const Mapping& mapping : holder.mappings) {
      inodes.insert(mapping.path.starts_with(kSharedMemory) ? mapping.inode : 0);
    }
  }
  std::map<std::uint64_t, std::vector<std::string>> names;
  std::error_code error;
  for (fs::directory_iterator entry(kSharedMemory, error), end; !error && entry != end; entry.increment(error)) {
    struct stat status{};
    if (lstat(entry->path().c_str(), &status) == 0 && S_ISREG(status.st_mode) && inodes.contains(status.st_ino)) {
      names[status.st_ino].push_back(entry->path().filename());
    }
  }
  return names;
}

fs::path CopyOfShared(const fs::path& image, std::size_t index) { return image / fmt::format("shared-{}", index); }

// As a new file, so that a running copy of the job keeps its own.
Status PutBack(const SharedFile& shared, const fs::path& copy) {
  fs::path first;
  for (const std::string& name : shared.names) {
    const fs::path path = kSharedMemory / fs::path(name).filename();
    unlink(path.c_str());
    if (first.empty()) {
      first = path;
      UNIDLE_TRY(CopyFrom(copy, 0, path, O_EXCL));
    }
    const bool is_made = path == first ? chmod(path.c_str(), shared.mode & ACCESSPERMS) == 0 &&
                                             lchown(path.c_str(), shared.owner, shared.group) == 0
                                       : link(first.c_str(), path.c_str()) == 0;
    if (!is_made) {
      return ExternalError(fmt::format("cannot make {}: {}", path.string(), SystemError()));
    }
  }
  return {};
}

// Whether it must be cut back.
Result<bool> Compare(const WrittenFile& file) {
  struct stat now{};
  if (stat(file.path.c_str(), &now) != 0) {
    return InputError(fmt::format("the job had {} open, which cannot be found: {}", file.path, SystemError()));
  }
  const auto bytes = static_cast<std::uint64_t>(now.st_size);
  if (file.appends) {
    return false;
  }
  if (bytes == file.bytes) {
    if (Modified(now) != file.modified) {
      Say(file.path + " was written after the image was saved, which the job does not know");
    }
    return false;
  }
  if (bytes < file.bytes || !file.is_log || CrcOfEnd(file.path, file.bytes) != file.crc) {
    return InputError(fmt::format("the job had {} open with {} bytes, and it has since been rewritten to {}", file.path,
                                  file.bytes, bytes));
  }
  return true;
}

Status CutBack(const WrittenFile& file, const fs::path& folder) {
  const std::string name = fs::path(file.path).filename().string().substr(0, 200);
  fs::path kept;
  for (int number = 1; kept.empty() || fs::exists(kept); ++number) {
    kept = folder / fmt::format("unidle-cut-{}-{}", number, name);
  }
  UNIDLE_TRY(CopyFrom(file.path, file.bytes, kept));
  if (truncate(file.path.c_str(), static_cast<off_t>(file.bytes)) != 0) {
    return ExternalError(fmt::format("cannot cut {} back: {}", file.path, SystemError()));
  }
  Say(fmt::format("{} had grown since the image; what the job will write again is kept in {}", file.path,
                  kept.string()));
  return {};
}

std::string Stamp(const fs::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)
             ? fmt::format("{} {} {}\n", path.string(), status.st_size, status.st_mtim.tv_sec)
             : "";
}

}  // namespace

Status NoteFiles(const Holdings& holdings, const fs::path& draft, Manifest& manifest) {
  std::map<std::string, WrittenFile> written;
  for (const Holder& holder : holdings.processes) {
    for (const Descriptor& descriptor : holder.descriptors) {
      NoteWritten(descriptor, written);
    }
  }
  for (auto& [path, file] : written) {
    manifest.written.push_back(std::move(file));
  }
  for (const std::string& socket : holdings.socket_paths) {
    manifest.socket_folders.push_back(fs::path(socket).parent_path());
  }
  for (auto& [inode, names] : SharedNames(holdings)) {
    const fs::path path = fs::path(kSharedMemory) / names[0];
    struct stat status{};
    stat(path.c_str(), &status);
    UNIDLE_TRY(CopyFrom(path, 0, CopyOfShared(draft, manifest.shared.size())));
    manifest.shared.push_back({std::move(names), status.st_mode & ACCESSPERMS, status.st_uid, status.st_gid});
  }
  return {};
}

void RemoveSpareLinks(const Holdings& holdings) {
  for (const auto& [inode, names] : SharedNames(holdings)) {
    for (const std::string& name : names) {
      if (name.starts_with("link_remap.")) {
        unlink((fs::path(kSharedMemory) / name).c_str());
      }
    }
  }
}

Status PrepareFiles(const Image& image) {
  const Manifest& manifest = image.manifest;
  std::vector<const WrittenFile*> grown;
  for (const WrittenFile& file : manifest.written) {
    if (UNIDLE_TRY(Compare(file))) {
      grown.push_back(&file);
    }
  }
  for (const WrittenFile* file : grown) {
    UNIDLE_TRY(CutBack(*file, image.path.parent_path()));
  }
  for (std::size_t index = 0; index < manifest.shared.size(); ++index) {
    UNIDLE_TRY(PutBack(manifest.shared[index], CopyOfShared(image.path, index)));
  }
  for (const std::string& folder : manifest.socket_folders) {
    std::error_code ignored;
    fs::create_directories(folder, ignored);
  }
  return {};
}

std::string InputsOf(const std::vector<std::string>& command) {
  std::set<std::string> stamps;
  for (const std::string& word : command) {
    const fs::path path = word.starts_with('-') ? Cut(word, '=').second : word;
    stamps.insert(Stamp(path));
    // The current folder holds logs and reports too.
    std::error_code error;
    if (fs::equivalent(path, ".", error)) {
      continue;
    }
    for (fs::directory_iterator entry(path, error), end; !error && entry != end && stamps.size() < kMostInputs;
         entry.increment(error)) {
      stamps.insert(Stamp(entry->path()));
    }
  }
  return Crc(Join({stamps.begin(), stamps.end()}, ""));
}

}  // namespace unidle::checkpoint
