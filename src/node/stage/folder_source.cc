#include <fcntl.h>
#include <fmt/core.h>

#include <cerrno>
#include <mutex>

#include "node/stage/source.h"

namespace unidle::node::stage {
namespace {

namespace fs = std::filesystem;

// Both are canonical.
bool IsBelow(const Path& inner, const Path& outer) { return std::ranges::mismatch(outer, inner).in1 == outer.end(); }

// Leaves what tells one content from another, and is the same on every node.
void Reduce(Entry& entry) {
  entry.born_ns = 0;
  entry.mode = (entry.mode & 0111U) != 0 ? 0555 : 0444;
  if (entry.kind != Kind::kFile) {
    entry = {.path = entry.path, .kind = entry.kind, .target = entry.target};
  }
}

class FolderSource : public Source {
 public:
  FolderSource(Traits traits, Path root, std::vector<std::string> excluded, Path cache)
      : Source(std::move(traits)), root_(std::move(root)), excluded_(std::move(excluded)), cache_(std::move(cache)) {}

  Result<Listing> List(const Crew& crew, std::atomic<std::int64_t>& seen, Notes& notes) const override {
    if (traits().is_file) {
      std::optional<Entry> entry = Look(root_, true);
      if (!entry) {
        return Failure("read", root_);
      }
      entry->path = traits().name;
      Reduce(*entry);
      return Listing{*entry};
    }
    std::mutex noting;
    return Walk(root_, crew, [&](Entry& entry) -> Result<bool> {
      ++seen;
      if (IsExcluded(entry.path, excluded_)) {
        return false;
      }
      const bool is_copied = entry.kind != Kind::kLink || UNIDLE_TRY(Resolve(entry));
      if (!is_copied) {
        const std::scoped_lock lock(noting);
        notes.Warn("stage_link_kept", "links that lead nowhere or in a circle still point into the source", entry.path);
      } else if (entry.kind == Kind::kOther) {
        const std::scoped_lock lock(noting);
        notes.Warn("stage_special_file", "pipes, sockets and devices are left out", entry.path);
      }
      Reduce(entry);
      return entry.kind != Kind::kOther;
    });
  }

  [[nodiscard]] Result<std::string> Fetch(const std::vector<Piece>& pieces, const Crew& crew,
                                          const Delivery& delivery) const override {
    std::atomic<const Entry*> changed = nullptr;
    UNIDLE_TRY(crew.EachApart(pieces.size(), [&](std::size_t i) -> Status {
      const Result<bool> copied = Copy(pieces[i], delivery);
      if (copied == false) {
        changed = pieces[i].entry;
      }
      return copied ? Status() : std::unexpected(copied.error());
    }));
    return changed == nullptr ? "" : changed.load()->path;
  }

 private:
  // A link within the source becomes the same link within the copy. One that leads out becomes what it leads to, since
  // that is on the slow storage too. Returns false for a link that can be neither.
  Result<bool> Resolve(Entry& entry) const {
    const Path link = root_ / entry.path;
    std::error_code error;
    const Path target = fs::canonical(link, error);
    if (error && error != std::errc::no_such_file_or_directory && error != std::errc::too_many_symbolic_link_levels &&
        error != std::errc::not_a_directory) {
      return ExternalError(fmt::format("cannot follow {}: {}", link.string(), error.message()));
    }
    if (!error && IsBelow(target, root_) && !IsLeftOut(target.lexically_relative(root_))) {
      entry.target = target.lexically_relative(link.parent_path());
      return true;
    }
    const std::optional<Entry> found = error ? std::nullopt : Look(target, true);
    if (!error && !found) {
      return Failure("read", target);
    }
    if (!found || (found->kind == Kind::kFolder && LeadsBack(link, target))) {
      entry.target = link;
      return false;
    }
    if (IsBelow(target, cache_) || IsBelow(cache_, target)) {
      return InputError(fmt::format("{} is a link that leads to the cache; exclude it", link.string()));
    }
    std::string path = std::move(entry.path);
    entry = *found;
    entry.path = std::move(path);
    return true;
  }

  [[nodiscard]] bool IsLeftOut(std::string path) const {
    for (; !path.empty() && path != "."; path = ParentOf(path)) {
      if (IsExcluded(path, excluded_)) {
        return true;
      }
    }
    return false;
  }

  // Whether the walk came to the link through a folder at or below its target.
  [[nodiscard]] bool LeadsBack(const Path& link, const Path& target) const {
    std::error_code ignored;
    for (Path step = link.parent_path(); step != root_ && step.has_relative_path(); step = step.parent_path()) {
      if (IsBelow(fs::canonical(step, ignored), target)) {
        return true;
      }
    }
    return IsBelow(root_, target);
  }

  // False if the file is not as it was listed.
  [[nodiscard]] Result<bool> Copy(const Piece& piece, const Delivery& delivery) const {
    const Entry& entry = *piece.entry;
    const Path from_name = traits().is_file ? root_ : root_ / entry.path;
    const Path to_name = delivery.folder / entry.path;
    const File from(open(from_name.c_str(), O_RDONLY | O_CLOEXEC));
    if (!from.is_open()) {
      return errno == ENOENT || errno == ENOTDIR || errno == ESTALE ? Result<bool>(false) : Failure("read", from_name);
    }
    const File to(open(to_name.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC | (piece.is_whole() ? O_CREAT | O_EXCL : 0),
                       entry.mode));
    if (!to.is_open()) {
      return Failure("write", to_name);
    }
    const std::int64_t copied = UNIDLE_TRY(CopyRange(from, from_name, to, to_name, piece.offset, piece.length));
    const std::optional<Entry> now = Look(from);
    if (!now && errno != ESTALE && errno != ENOENT) {
      return Failure("read", from_name);
    }
    if (!now || copied != piece.length || now->size != entry.size || now->modified_ns != entry.modified_ns ||
        now->changed_ns != entry.changed_ns) {
      return false;
    }
    UNIDLE_TRY(delivery.done(piece, to));
    return true;
  }

  Path root_;
  std::vector<std::string> excluded_;
  Path cache_;
};

}  // namespace

Result<std::unique_ptr<Source>> OpenFolderSource(const Path& path, const std::vector<std::string>& excluded,
                                                 const Path& cache) {
  std::error_code error;
  const Path root = fs::canonical(path, error);
  if (error) {
    const bool is_slip = error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory;
    return std::unexpected(
        Error{is_slip ? ErrorKind::kInput : ErrorKind::kExternal, path.string() + ": " + error.message()});
  }
  const bool is_file = fs::is_regular_file(root, error);
  if (!is_file && !fs::is_directory(root, error)) {
    return InputError(path.string() + ": neither a folder nor a file");
  }
  if (IsWithin(cache, root)) {
    return InputError(
        fmt::format("the cache {} is inside the source {}, which is never written; choose another --cache",
                    cache.string(), path.string()));
  }
  if (IsWithin(root, cache)) {
    return InputError(fmt::format("the source {} is inside the cache; name the original", path.string()));
  }
  // A link to a file keeps its own name, which may be all that tells the format.
  const std::string name = is_file ? path.filename() : root.filename();
  return std::make_unique<FolderSource>(
      Source::Traits{is_file ? (root / name).string() : root.string(), name, is_file, true}, root, excluded, cache);
}

}  // namespace unidle::node::stage
