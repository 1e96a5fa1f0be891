#include "node/stage/manifest.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "base/crc.h"
#include "base/text.h"
#include "base/varint.h"

// Both files are a line that gives their kind and version, and then records: a length, the fields, and their hash.
namespace unidle::node::stage {
namespace {

constexpr std::string_view kManifestKind = "unidle-stage-manifest ";
constexpr int kVersion = 1;

void PutRecord(const Entry& entry, std::int64_t offset, std::string& out) {
  std::string fields;
  PutText(entry.path, fields);
  PutText(entry.target, fields);
  for (const std::int64_t number : {static_cast<std::int64_t>(entry.kind), std::int64_t{entry.mode}, entry.size,
                                    entry.modified_ns, entry.changed_ns, offset}) {
    PutVarint(Zigzag(number), fields);
  }
  PutText(fields, out);
  PutVarint(Fnv1a(fields), out);
}

std::optional<Journal::Record> TakeRecord(std::string_view& in) {
  std::string_view fields = TakeText(in);
  if (TakeVarint(in) != Fnv1a(fields)) {
    return std::nullopt;
  }
  const auto number = [&] { return Unzigzag(TakeVarint(fields)); };
  Journal::Record record;
  record.entry.path = TakeText(fields);
  record.entry.target = TakeText(fields);
  record.entry.kind = static_cast<Kind>(number());
  record.entry.mode = static_cast<std::uint32_t>(number());
  record.entry.size = number();
  record.entry.modified_ns = number();
  record.entry.changed_ns = number();
  record.offset = number();
  return record;
}

std::string JournalHeader() {
  const std::string boot = ReadWholeFile("/proc/sys/kernel/random/boot_id", 100).value_or("");
  return fmt::format("unidle-stage-journal {} {}", kVersion, Trim(boot));
}

}  // namespace

std::string Fingerprint(const Listing& listing) {
  std::uint64_t hash = Fnv1a("");
  std::string record;
  for (const Entry& entry : listing) {
    record.clear();
    PutRecord(entry, Journal::kWhole, record);
    hash = Fnv1a(record, hash);
  }
  return fmt::format("{:016x}", hash);
}

Status WriteManifest(const Path& path, const Listing& listing) {
  std::string text = fmt::format("{}{} {}\n", kManifestKind, kVersion, listing.size());
  for (const Entry& entry : listing) {
    PutRecord(entry, Journal::kWhole, text);
  }
  return WriteWholeFile(path, text);
}

Result<Listing> ReadManifest(const Path& path) {
  const std::string text = ReadWholeFile(path, SIZE_MAX).value_or("");
  auto [header, records] = Cut(text, '\n');
  if (!header.starts_with(kManifestKind)) {
    return Listing();
  }
  const auto [version, count] = Cut(header.substr(kManifestKind.size()), ' ');
  if (ParseInteger(version) > kVersion) {
    return InputError(path.string() + ": a later unidle wrote this; use that one, or another --cache");
  }
  Listing listing;
  while (auto record = TakeRecord(records)) {
    listing.push_back(std::move(record->entry));
  }
  if (ParseInteger(count) != std::ssize(listing)) {
    listing.clear();
  }
  return listing;
}

std::vector<Journal::Record> Journal::Read(const Path& path) {
  const std::string text = ReadWholeFile(path, SIZE_MAX).value_or("");
  auto [header, rest] = Cut(text, '\n');
  std::vector<Record> records;
  if (header != JournalHeader() || header.ends_with(' ')) {
    return records;
  }
  while (auto record = TakeRecord(rest)) {
    records.push_back(std::move(*record));
  }
  std::ranges::sort(records, [](const Record& a, const Record& b) { return a.entry.path < b.entry.path; });
  return records;
}

Result<Journal> Journal::Begin(const Path& path, const std::vector<Record>& records) {
  std::string text = JournalHeader() + "\n";
  for (const Record& record : records) {
    PutRecord(record.entry, record.offset, text);
  }
  const Path fresh = path.string() + ".new";
  File file(open(fresh.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file.is_open() || !file.Write(text) || rename(fresh.c_str(), path.c_str()) != 0) {
    return Failure("write", path);
  }
  return Journal(path, std::move(file));
}

Status Journal::Add(const Entry& entry, std::int64_t offset) const {
  std::string record;
  PutRecord(entry, offset, record);
  return file_.Write(record) ? Status() : Failure("write", path_);
}

}  // namespace unidle::node::stage
