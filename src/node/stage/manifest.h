#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "node/stage/tree.h"

// What a copy was made from, and how far an unfinished one has come.
namespace unidle::node::stage {

// The same on every node that sees the same files.
std::string Fingerprint(const Listing& listing);

Status WriteManifest(const Path& path, const Listing& listing);
// Empty if it is missing or damaged. One from a later release is an error.
Result<Listing> ReadManifest(const Path& path);

class Journal {
 public:
  static constexpr std::int64_t kWhole = -1;
  struct Record {
    Entry entry;
    std::int64_t offset = kWhole;  // Of the piece that is done.
  };

  // In order of path. Nothing is synced until a copy is whole, so the records of an earlier boot are void.
  static std::vector<Record> Read(const Path& path);
  static Result<Journal> Begin(const Path& path, const std::vector<Record>& records);
  // From any thread.
  [[nodiscard]] Status Add(const Entry& entry, std::int64_t offset) const;

 private:
  Journal(Path path, File file) : path_(std::move(path)), file_(std::move(file)) {}

  Path path_;
  File file_;
};

}  // namespace unidle::node::stage
