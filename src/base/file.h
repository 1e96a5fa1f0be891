#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace unidle {

// Owns a file descriptor.
class File {
 public:
  File() = default;
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  // "-" is standard input.
  static Result<File> Open(const std::string& path);
  // A file with no name, under $TMPDIR, else /var/tmp (which, unlike /tmp, is rarely held in memory).
  static Result<File> Temporary();

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] bool is_open() const { return descriptor_ >= 0; }
  [[nodiscard]] std::uint64_t Size() const;  // 0 for a pipe.

  [[nodiscard]] Result<std::size_t> Read(std::span<char> into) const;
  [[nodiscard]] Status ReadAt(std::uint64_t offset, std::span<char> into) const;
  [[nodiscard]] Status Write(std::string_view bytes) const;
  void Rewind() const;

 private:
  int descriptor_ = -1;
};

// Writes under a temporary name and renames on Commit, so that a failure leaves no half-written file.
class FileWriter {
 public:
  static Result<FileWriter> Create(const std::filesystem::path& path);
  FileWriter(FileWriter&& other) noexcept;
  FileWriter& operator=(FileWriter&&) = delete;
  FileWriter(const FileWriter&) = delete;
  FileWriter& operator=(const FileWriter&) = delete;
  ~FileWriter();

  Status Write(std::string_view bytes);
  Status Commit();

 private:
  FileWriter() = default;

  File file_;
  std::string path_;
  std::string temporary_;  // Empty once committed, and for a device or pipe, which is written in place.
};

// A private folder that is removed, with all that it holds, when this is destroyed.
class TemporaryFolder {
 public:
  // Where File::Temporary puts its files.
  static Result<TemporaryFolder> Create();
  // Its name is `prefix` and some random letters.
  static Result<TemporaryFolder> Create(const std::filesystem::path& prefix);
  TemporaryFolder(TemporaryFolder&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  TemporaryFolder& operator=(TemporaryFolder&&) = delete;
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // Leaves the removal to the caller.
  std::filesystem::path Release() { return std::exchange(path_, {}); }

 private:
  explicit TemporaryFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

// The regular files in and below a folder, in order, without hidden ones, pages and notes (.html and .md).
Result<std::vector<std::string>> ListFolder(const std::string& folder);

std::string SystemError();  // The text for errno.
Result<std::string> ReadWholeFile(const std::string& path, std::size_t limit_bytes);
Status WriteWholeFile(const std::filesystem::path& path, std::string_view content);
// Empty where the variable is not set.
std::string Environment(const std::string& name);

}  // namespace unidle
