#pragma once

#include <cstdint>
#include <string>

#include "base/sqlite.h"
#include "formats/records.h"

// A cluster's history in SQLite. It keeps records as the readers give them, so that Assemble joins them as it joins
// files. docs/store.md describes the format and the rules.
namespace unidle::store {

// How some records were come by.
struct Reading {
  std::string source;         // A later reading of the same source replaces this one's warnings and cursor.
  Maybe<Time> at;             // Of a scheduler that was asked, or is watched: its nodes are then all that there are.
  bool only_changes = false;  // The pods are those that changed since the last reading.
  Maybe<Time> cursor;         // Where the next reading begins.
  Duration step = std::chrono::minutes{1};  // Of the summaries of telemetry.
};

struct Period {
  Maybe<Time> from;
  Maybe<Time> to;
};

struct Contents {
  std::int64_t revision = 0;  // Grows with each change.
  std::int64_t runs = 0;
  Span history = kNever;
  Scheduler scheduler = Scheduler::kUnknown;
};

// For one thread. Several may be open on one file, in one process or many.
class Store {
 public:
  static bool IsAt(const std::string& path);
  static Result<Store> OpenToWrite(const std::string& path);
  static Result<Store> OpenToRead(const std::string& path);

  // Keeps all of the records or none. A record that is there already counts once.
  Status Add(Records& records, const Reading& reading);
  // Deletes what ended before that time, from which the history then begins.
  Status Forget(Time before);

  [[nodiscard]] Result<std::int64_t> Revision() const;
  [[nodiscard]] Result<Contents> Describe() const;
  [[nodiscard]] Result<Maybe<Time>> CursorOf(const std::string& source) const;
  // Adds what bears on `period` to `records`, and narrows `period` to the time that was collected. Returns the
  // revision.
  Result<std::int64_t> Load(Period& period, Records& records) const;

 private:
  explicit Store(Database database) : database_(std::move(database)) {}

  Database database_;
};

}  // namespace unidle::store
