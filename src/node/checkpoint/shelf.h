#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/file.h"
#include "node/checkpoint/manifest.h"

namespace unidle::checkpoint {

struct Image {
  std::filesystem::path path;
  Manifest manifest;
};

// A folder of one job's images. It touches only entries whose names it made.
class Shelf {
 public:
  // Makes the folder if need be.
  static Result<Shelf> Open(const std::filesystem::path& folder);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // Keeps others from saving or resuming here, for as long as this or a forked copy of it lives. Says so if it has to
  // wait.
  Status Lock(Duration patience);
  void Unlock() { lock_ = File(); }

  // The newest image whose manifest can be read, without checking its files.
  [[nodiscard]] Result<std::optional<Image>> Peek() const;
  // The newest whole image; nothing only if there is none at all. Damaged ones are named on standard error and set
  // aside. kInput if all are damaged, and kUnusable if the newest is not ours to use. With `only`, no other is tried.
  [[nodiscard]] Result<std::optional<Image>> Newest(const std::filesystem::path& only = {}) const;
  static bool IsImage(const std::filesystem::path& path);  // By its name.
  [[nodiscard]] bool IsEmpty() const { return Images().empty(); }

  // A private folder for a new image. Clears away what a killed save left, so it needs the lock.
  [[nodiscard]] Result<TemporaryFolder> Begin() const;
  // Checksums and syncs what is in it, and only then gives it an image's name.
  [[nodiscard]] Result<Image> Commit(TemporaryFolder draft, Manifest manifest) const;
  void Prune(int keep) const;

 private:
  explicit Shelf(std::filesystem::path path) : path_(std::move(path)) {}
  [[nodiscard]] std::vector<std::filesystem::path> Named(std::string_view prefix) const;
  [[nodiscard]] std::vector<std::filesystem::path> Images() const;  // Newest first.
  [[nodiscard]] Result<Image> Read(const std::filesystem::path& image) const;
  [[nodiscard]] bool IsOurs(const std::filesystem::path& entry) const;

  std::filesystem::path path_;
  File lock_;
};

}  // namespace unidle::checkpoint
