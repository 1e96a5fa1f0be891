#include "node/checkpoint/shelf.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <thread>

#include "base/crc.h"
#include "base/drafts.h"
#include "base/input_limits.h"
#include "base/text.h"
#include "node/checkpoint/say.h"

namespace unidle::checkpoint {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::string_view kImage = "unidle-image-";
constexpr std::string_view kDamaged = "unidle-damaged-";
constexpr std::string_view kDraft = ".unidle-draft-";
constexpr const char* kManifest = "manifest.json";
constexpr const char* kManifestCrc = "manifest.crc";

std::int64_t NumberOf(const fs::path& image) {
  const std::string name = image.filename();
  const std::string digits = name.substr(name.rfind('-') + 1);
  return AllDigits(digits) && digits.size() < 16 ? ParseInteger(digits).value_or(0) : 0;
}

std::unexpected<Error> Failed(const char* action, const fs::path& path) {
  return ExternalError(fmt::format("cannot {} {}: {}", action, path.string(), SystemError()));
}

// A file that is missing is damage. Any other failure may pass, and must not cost an image.
Result<File> OpenPart(const fs::path& path) {
  File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (file.is_open()) {
    return file;
  }
  return errno == ENOENT || errno == ELOOP ? InputError(path.filename().string() + " is missing")
                                           : Failed("read", path);
}

Result<std::string> ReadPart(const fs::path& path) {
  const File file = UNIDLE_TRY(OpenPart(path));
  if (file.Size() > limits::kMarkupBytes) {
    return InputError(path.filename().string() + " is over 16 MiB");
  }
  std::string text(file.Size(), '\0');
  const Status status = file.ReadAt(0, text);
  return status ? Result<std::string>(text) : ExternalError(path.string() + ": " + status.error().message);
}

Status Verify(const Image& image) {
  for (const Checksummed& part : image.manifest.files) {
    const File file = UNIDLE_TRY(OpenPart(image.path / part.path));
    if (file.Size() != part.bytes) {
      return InputError(fmt::format("{} has {} bytes, not {}", part.path, file.Size(), part.bytes));
    }
    const Result<std::string> crc = CrcOfFile(file, 0, part.bytes);
    if (!crc) {
      return ExternalError(fmt::format("cannot read {}: {}", (image.path / part.path).string(), crc.error().message));
    }
    if (*crc != part.crc) {
      return InputError(part.path + " does not match its checksum");
    }
  }
  return {};
}

Status Sync(const fs::path& path) {
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  // Some file systems cannot sync a folder.
  return file.is_open() && (fsync(file.descriptor()) == 0 || errno == EINVAL) ? Status() : Failed("sync", path);
}

Result<Checksummed> Seal(const fs::path& path) {
  chmod(path.c_str(), S_IRUSR | S_IWUSR);
  const File file = UNIDLE_TRY(OpenPart(path));
  std::string crc = UNIDLE_TRY(CrcOfFile(file, 0, file.Size()));
  UNIDLE_TRY(Sync(path));
  return Checksummed{path.filename(), file.Size(), std::move(crc)};
}

// Under another name first, so that a kill leaves no image with half its files.
void Discard(const fs::path& image) {
  const fs::path doomed = image.parent_path() / (std::string(kDraft) + image.filename().string());
  std::error_code error;
  fs::rename(image, doomed, error);
  fs::remove_all(error ? image : doomed, error);
}

}  // namespace

Result<Shelf> Shelf::Open(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) {
    chmod(folder.c_str(), S_IRWXU);
  }
  if (!fs::is_directory(folder)) {
    return InputError(fmt::format("cannot keep images in {}: {}", folder.string(),
                                  error && !fs::exists(folder) ? error.message() : "it is not a folder"));
  }
  if (access(folder.c_str(), R_OK | X_OK) != 0) {
    return Failed("read", folder);
  }
  return Shelf(fs::canonical(folder));
}

Status Shelf::Lock(Duration patience) {
  const fs::path path = path_ / ".unidle-lock";
  File file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR));
  if (!file.is_open()) {
    return Failed("write", path);
  }
  // A file system without locks gives another error, and is used all the same.
  for (Duration waited{}; flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; waited += 100ms) {
    if (waited >= patience) {
      return ExternalError(fmt::format("another unidle is using {}", path_.string()));
    }
    if (waited == 1s) {
      Say(fmt::format("another unidle is using {}; waiting up to {}", path_.string(), FormatDuration(patience)));
    }
    std::this_thread::sleep_for(100ms);
  }
  lock_ = std::move(file);
  return {};
}

std::vector<fs::path> Shelf::Named(std::string_view prefix) const {
  std::vector<fs::path> found;
  // A listing that fails throws: it must not pass for an empty folder, and start the job afresh.
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    if (entry.path().filename().string().starts_with(prefix)) {
      found.push_back(entry.path());
    }
  }
  return found;
}

bool Shelf::IsImage(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with(kImage) && AllDigits(name.substr(kImage.size())) && NumberOf(path) > 0;
}

std::vector<fs::path> Shelf::Images() const {
  std::vector<fs::path> images = Named(kImage);
  std::erase_if(images, std::not_fn(IsImage));
  std::ranges::sort(images, std::greater(), NumberOf);
  return images;
}

// A restore runs whatever an image holds, with any privilege. NFS may store root's files under another owner.
bool Shelf::IsOurs(const fs::path& entry) const {
  struct stat theirs{};
  struct stat ours{};
  if (lstat(entry.c_str(), &theirs) != 0 || !S_ISDIR(theirs.st_mode)) {
    return false;
  }
  if (theirs.st_uid == geteuid() && (theirs.st_mode & (S_IWGRP | S_IWOTH)) == 0) {
    return true;
  }
  const Result<TemporaryFolder> made = TemporaryFolder::Create(path_ / ".unidle-probe-");
  return made && lstat(made->path().c_str(), &ours) == 0 && ours.st_uid == theirs.st_uid &&
         (theirs.st_mode & ~ours.st_mode & S_IWOTH) == 0;
}

Result<Image> Shelf::Read(const fs::path& image) const {
  if (!IsOurs(image)) {
    return UnusableError("it belongs to another user, or anyone can write to it");
  }
  const std::string text = UNIDLE_TRY(ReadPart(image / kManifest));
  const std::string crc = UNIDLE_TRY(ReadPart(image / kManifestCrc));
  if (Trim(crc) != Crc(text)) {
    return InputError("its manifest does not match its checksum");
  }
  Manifest manifest = UNIDLE_TRY(ParseManifest(text));
  return Image{image, std::move(manifest)};
}

Result<std::optional<Image>> Shelf::Peek() const {
  for (const fs::path& path : Images()) {
    Result<Image> image = Read(path);
    if (image) {
      return std::move(*image);
    }
    if (image.error().kind != ErrorKind::kInput) {
      return std::unexpected(Error{image.error().kind, path.string() + " is refused: " + image.error().message});
    }
  }
  return std::nullopt;
}

Result<std::optional<Image>> Shelf::Newest(const fs::path& only) const {
  std::vector<fs::path> damaged;
  for (const fs::path& path : only.empty() ? Images() : std::vector{only}) {
    Result<Image> image = Read(path);
    const Status whole = image ? Verify(*image) : std::unexpected(image.error());
    if (whole) {
      // They must not count among the images that are kept.
      for (const fs::path& each : damaged) {
        std::error_code ignored;
        fs::rename(each, path_ / fmt::format("{}{:06}", kDamaged, NumberOf(each)), ignored);
      }
      return std::move(*image);
    }
    if (whole.error().kind != ErrorKind::kInput) {
      return std::unexpected(Error{whole.error().kind, path.string() + " is refused: " + whole.error().message});
    }
    Say(fmt::format("{} is damaged: {}", path.string(), whole.error().message));
    damaged.push_back(path);
  }
  if (!damaged.empty()) {
    return InputError(only.empty() ? fmt::format("no image in {} is whole; remove them to start afresh", path_.string())
                                   : "name the folder above it to try the others");
  }
  return std::nullopt;
}

Result<TemporaryFolder> Shelf::Begin() const {
  for (const fs::path& draft : Named(kDraft)) {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
  }
  return TemporaryFolder::Create(path_ / kDraft);
}

Result<Image> Shelf::Commit(TemporaryFolder draft, Manifest manifest) const {
  for (const fs::directory_entry& entry : fs::directory_iterator(draft.path())) {
    if (entry.is_regular_file()) {
      manifest.files.push_back(UNIDLE_TRY(Seal(entry.path())));
    }
  }
  std::ranges::sort(manifest.files, {}, &Checksummed::path);
  const std::string text = ManifestText(manifest);
  for (const auto& [name, content] : {std::pair(kManifest, text), std::pair(kManifestCrc, Crc(text) + "\n")}) {
    UNIDLE_TRY(WriteWholeFile(draft.path() / name, content));
    chmod((draft.path() / name).c_str(), S_IRUSR | S_IWUSR);
  }
  UNIDLE_TRY(Sync(draft.path()));
  std::int64_t last = 0;
  for (const auto& entries : {Images(), Named(kDamaged)}) {
    for (const fs::path& entry : entries) {
      last = std::max(last, NumberOf(entry));
    }
  }
  const fs::path image = path_ / fmt::format("{}{:06}", kImage, last + 1);
  if (rename(draft.path().c_str(), image.c_str()) != 0) {
    return Failed("make", image);
  }
  ForgetDraft(draft.Release());
  UNIDLE_TRY(Sync(path_));
  return Image{image, std::move(manifest)};
}

void Shelf::Prune(int keep) const {
  std::vector<fs::path> doomed = Images();
  doomed.erase(doomed.begin(), doomed.begin() + std::min<std::ptrdiff_t>(keep, std::ssize(doomed)));
  std::ranges::copy(Named(kDamaged), std::back_inserter(doomed));
  // Oldest first, so that a kill never leaves an old image as the newest.
  std::ranges::sort(doomed, {}, NumberOf);
  for (const fs::path& image : doomed) {
    if (IsOurs(image)) {
      Discard(image);
    }
  }
}

}  // namespace unidle::checkpoint
