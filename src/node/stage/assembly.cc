#include "node/stage/assembly.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace unidle::node::stage {
namespace {

constexpr const char* kJournal = "journal";
constexpr std::int64_t kPieceBytes = std::int64_t{32} << 20U;

// Of one entry: Journal::kWhole, or the offsets of the pieces that are there, in order.
using Done = std::vector<std::int64_t>;

bool IsWhole(const Done& done) { return !done.empty() && done[0] == Journal::kWhole; }

Done DoneEarlier(const Entry& entry, const Entry* found, const std::vector<Journal::Record>& records) {
  Done done;
  const auto path_of = [](const Journal::Record& record) -> const std::string& { return record.entry.path; };
  for (const Journal::Record& record : std::ranges::equal_range(records, entry.path, {}, path_of)) {
    if (record.entry == entry) {
      done.push_back(record.offset);
    }
  }
  std::ranges::sort(done);
  if (IsWhole(done)) {
    return IsAsLeft(entry, found) ? Done{Journal::kWhole} : Done();
  }
  // A sealed file is read-only, and may be a link to one that a job is reading.
  const bool is_open = found != nullptr && found->kind == Kind::kFile && (found->mode & 0200U) != 0;
  return is_open && found->size == entry.size ? done : Done();
}

Status MakeFolder(const Path& path) {
  if (!OpenFolder(path).is_open()) {
    UNIDLE_TRY(RemoveTree(path));
    if (mkdir(path.c_str(), 0755) != 0) {
      return Failure("make", path);
    }
  }
  return {};
}

}  // namespace

Result<Assembly> Assembly::Begin(const Path& folder, const Listing& listing, const std::vector<Copy>& copies,
                                 bool in_pieces, const Crew& crew) {
  const Path data = folder / kData;
  UNIDLE_TRY(MakeFolder(folder));
  UNIDLE_TRY(MakeFolder(data));
  const Listing found = UNIDLE_TRY(Walk(data, crew));
  const std::vector<Journal::Record> earlier = Journal::Read(folder / kJournal);
  std::vector<Done> done(listing.size());
  for (std::size_t i = 0; i < listing.size() && !earlier.empty(); ++i) {
    done[i] = DoneEarlier(listing[i], Find(found, listing[i].path), earlier);
  }
  UNIDLE_TRY(Prune(data, found, [&](const Entry& there) {
    const Entry* wanted = Find(listing, there.path);
    return wanted != nullptr &&
           (wanted->kind == Kind::kFile ? !done[static_cast<std::size_t>(wanted - listing.data())].empty()
                                        : IsAsLeft(*wanted, &there));
  }));
  Assembly assembly(folder, listing);
  UNIDLE_TRY(assembly.MakeFoldersAndLinks());
  UNIDLE_TRY(crew.EachApart(copies.empty() ? 0 : listing.size(), [&](std::size_t i) {
    const Entry& entry = listing[i];
    for (const Copy& copy : copies) {
      if (entry.kind == Kind::kFile && done[i].empty() && copy.Has(entry) &&
          link((copy.path / kData / entry.path).c_str(), (data / entry.path).c_str()) == 0) {
        done[i] = {Journal::kWhole};
      }
    }
    return Status();
  }));
  std::vector<Journal::Record> records;
  for (std::size_t i = 0; i < listing.size(); ++i) {
    for (const std::int64_t offset : done[i]) {
      records.push_back({listing[i], offset});
    }
    if (listing[i].kind == Kind::kFile && !IsWhole(done[i])) {
      assembly.Plan(listing[i], done[i], in_pieces);
    }
  }
  assembly.journal_ = UNIDLE_TRY(Journal::Begin(folder / kJournal, records));
  return assembly;
}

void Assembly::Plan(const Entry& entry, const Done& done, bool in_pieces) {
  if (!in_pieces || entry.size <= kPieceBytes) {
    missing_.push_back({&entry, 0, entry.size});
    return;
  }
  large_.push_back(&entry);
  for (std::int64_t offset = 0; offset < entry.size; offset += kPieceBytes) {
    if (!std::ranges::binary_search(done, offset)) {
      missing_.push_back({&entry, offset, std::min(kPieceBytes, entry.size - offset)});
    }
  }
}

Status Assembly::MakeFoldersAndLinks() const {
  for (const Entry& entry : *listing_) {
    if (entry.kind == Kind::kFile) {
      continue;
    }
    const Path path = folder_ / kData / entry.path;
    if ((entry.kind == Kind::kFolder ? mkdir(path.c_str(), 0755) : symlink(entry.target.c_str(), path.c_str())) != 0 &&
        errno != EEXIST) {
      return Failure("make", path);
    }
  }
  return {};
}

Room Assembly::to_come() const {
  Room room;
  for (const Piece& piece : missing_) {
    room += {RoomFor({.size = piece.length}).bytes, piece.offset == 0 ? 1 : 0};
  }
  return room;
}

Status Assembly::Seal(const Entry& entry, const File& file) const {
  if (fchmod(file.descriptor(), entry.mode) != 0 || futimens(file.descriptor(), TimesOf(entry).data()) != 0) {
    return Failure("write", folder_ / kData / entry.path);
  }
  return journal_->Add(entry, Journal::kWhole);
}

Result<std::string> Assembly::Complete(const Source& source, const Crew& crew, Tally& copied) const {
  const Path data = folder_ / kData;
  const auto open_large = [&](const Entry& entry) {
    return File(open((data / entry.path).c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  };
  for (const Entry* entry : large_) {
    if (const File file = open_large(*entry); !file.is_open() || ftruncate(file.descriptor(), entry->size) != 0) {
      return Failure("write", data / entry->path);
    }
  }
  // Opened before the writes, so that syncfs reports their errors.
  const File disk = OpenFolder(folder_);
  const Delivery delivery{data, folder_.parent_path() / "incoming-", [&](const Piece& piece, const File& file) {
                            copied.bytes += piece.length;
                            copied.files += piece.offset + piece.length == piece.entry->size ? 1 : 0;
                            return piece.is_whole() ? Seal(*piece.entry, file)
                                                    : journal_->Add(*piece.entry, piece.offset);
                          }};
  std::string changed = UNIDLE_TRY(source.Fetch(missing_, crew, delivery));
  if (!changed.empty()) {
    return changed;
  }
  for (const Entry* entry : large_) {
    UNIDLE_TRY(Seal(*entry, open_large(*entry)));
  }
  if (syncfs(disk.descriptor()) != 0) {
    return Failure("sync", folder_);
  }
  UNIDLE_TRY(WriteManifest(folder_ / kManifest, *listing_));
  unlink((folder_ / kJournal).c_str());
  return changed;
}

}  // namespace unidle::node::stage
