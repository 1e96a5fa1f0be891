#include "base/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/drafts.h"

namespace unidle {

namespace {

std::array<std::string, 2> TemporaryPlaces() {
  const std::string chosen = Environment("TMPDIR");
  return {chosen.empty() ? "/var/tmp" : chosen, "/tmp"};
}

}  // namespace

std::string SystemError() { return std::generic_category().message(errno); }

std::string Environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

File::~File() {
  if (is_open()) {
    close(descriptor_);
  }
}

Result<File> File::Open(const std::string& path) {
  File file(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open()) {
    return InputError(fmt::format("{}: {}", path, SystemError()));
  }
  return file;
}

Result<File> File::Temporary() {
  for (const std::string& folder : TemporaryPlaces()) {
    File file;
    const std::string path = MakeDraft(folder + "/unidle-XXXXXX", [&](char* name) {
      file = File(mkostemp(name, O_CLOEXEC));
      return file.is_open();
    });
    if (file.is_open()) {
      unlink(path.c_str());
      ForgetDraft(path);
      return file;
    }
  }
  return ExternalError(fmt::format("cannot make a temporary file ({}); set TMPDIR", SystemError()));
}

std::uint64_t File::Size() const {
  struct stat status{};
  return fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode) ? static_cast<std::uint64_t>(status.st_size) : 0;
}

Result<std::size_t> File::Read(std::span<char> into) const {
  while (true) {
    const ssize_t count = read(descriptor_, into.data(), into.size());
    if (count >= 0) {
      return static_cast<std::size_t>(count);
    }
    if (errno != EINTR) {
      return InputError(SystemError());
    }
  }
}

Status File::ReadAt(std::uint64_t offset, std::span<char> into) const {
  const ssize_t count = pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
  if (count != std::ssize(into)) {
    return ExternalError(count < 0 ? "cannot read a file: " + SystemError() : "a file is shorter than expected");
  }
  return {};
}

Status File::Write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) {
      return ExternalError(SystemError());
    }
    bytes.remove_prefix(count < 0 ? 0 : static_cast<std::size_t>(count));
  }
  return {};
}

void File::Rewind() const { lseek(descriptor_, 0, SEEK_SET); }

Result<FileWriter> FileWriter::Create(const std::filesystem::path& path) {
  FileWriter writer;
  std::error_code ignored;
  const auto status = std::filesystem::status(path, ignored);
  const bool exists = std::filesystem::exists(status);
  if (exists && !std::filesystem::is_regular_file(status)) {
    writer.path_ = path;
    writer.file_ = File(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  } else {
    writer.path_ = exists ? std::filesystem::canonical(path, ignored) : path;
    const auto mode = exists ? static_cast<mode_t>(status.permissions()) : mode_t{0666};
    const auto create = [&](const char* name) {
      writer.file_ = File(open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
      return writer.file_.is_open();
    };
    // In a container, each run has the id of the one before.
    for (int attempt = 0; attempt == 0 || (writer.temporary_.empty() && errno == EEXIST); ++attempt) {
      writer.temporary_ = MakeDraft(DraftName(writer.path_, getpid(), attempt), create);
    }
  }
  if (!writer.file_.is_open()) {
    return ExternalError(fmt::format("cannot write {}: {}", path.string(), SystemError()));
  }
  return writer;
}

FileWriter::FileWriter(FileWriter&& other) noexcept
    : file_(std::move(other.file_)), path_(std::move(other.path_)), temporary_(std::exchange(other.temporary_, {})) {}

FileWriter::~FileWriter() {
  if (!temporary_.empty()) {
    unlink(temporary_.c_str());
    ForgetDraft(temporary_);
  }
}

Status FileWriter::Write(std::string_view bytes) {
  const Status written = file_.Write(bytes);
  return written ? written : ExternalError(fmt::format("cannot write {}: {}", path_, written.error().message));
}

Status FileWriter::Commit() {
  if (temporary_.empty()) {
    return {};
  }
  if (fsync(file_.descriptor()) != 0 || rename(temporary_.c_str(), path_.c_str()) != 0) {
    return ExternalError(fmt::format("cannot write {}: {}", path_, SystemError()));
  }
  ForgetDraft(std::exchange(temporary_, {}));
  return {};
}

Result<TemporaryFolder> TemporaryFolder::Create(const std::filesystem::path& prefix) {
  std::error_code ignored;
  const std::string path = MakeDraft(std::filesystem::absolute(prefix, ignored).string() + "XXXXXX",
                                     [](char* name) { return mkdtemp(name) != nullptr; });
  if (path.empty()) {
    return ExternalError(fmt::format("cannot make a folder in {}: {}", prefix.parent_path().string(), SystemError()));
  }
  return TemporaryFolder(path);
}

Result<TemporaryFolder> TemporaryFolder::Create() {
  for (const std::string& place : TemporaryPlaces()) {
    if (Result<TemporaryFolder> folder = Create(place + "/unidle-")) {
      return folder;
    }
  }
  return ExternalError(fmt::format("cannot make a temporary folder ({}); set TMPDIR", SystemError()));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  if (!path_.empty()) {
    std::filesystem::remove_all(path_, ignored);
    ForgetDraft(path_);
  }
}

Result<std::vector<std::string>> ListFolder(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    const std::filesystem::path& path = entry->path();
    if (path.filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(ignored) && path.extension() != ".md" && path.extension() != ".html") {
      files.push_back(path);
    }
  }
  if (error) {
    return InputError(folder + ": " + error.message());
  }
  std::ranges::sort(files);
  return files;
}

Result<std::string> ReadWholeFile(const std::string& path, std::size_t limit_bytes) {
  const File file = UNIDLE_TRY(File::Open(path));
  std::string content;
  std::array<char, 16384> block{};
  while (content.size() <= limit_bytes) {
    const auto count = file.Read(block);
    if (!count) {
      return InputError(fmt::format("{}: {}", path, count.error().message));
    }
    if (*count == 0) {
      return content;
    }
    content.append(block.data(), *count);
  }
  return InputError(fmt::format("{}: larger than the limit of {} bytes", path, limit_bytes));
}

Status WriteWholeFile(const std::filesystem::path& path, std::string_view content) {
  FileWriter writer = UNIDLE_TRY(FileWriter::Create(path));
  UNIDLE_TRY(writer.Write(content));
  return writer.Commit();
}

}  // namespace unidle
