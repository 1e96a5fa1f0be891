#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"

struct sqlite3;
struct sqlite3_stmt;

namespace unidle {

struct SqlBytes {
  std::string_view bytes;
};
// What stands for a `?` in a statement. The first is NULL.
using SqlValue = std::variant<std::monostate, std::int64_t, double, std::string_view, SqlBytes>;
using SqlValues = std::vector<SqlValue>;

// Valid during the call that it is passed to. NULL reads as 0 or as empty text.
class SqlRow {
 public:
  explicit SqlRow(sqlite3_stmt* statement) : statement_(statement) {}

  [[nodiscard]] bool IsNull(int column) const;
  [[nodiscard]] std::int64_t Integer(int column) const;
  [[nodiscard]] double Real(int column) const;
  [[nodiscard]] std::string_view Text(int column) const;  // Or the bytes of a blob.

 private:
  sqlite3_stmt* statement_;
};

// A kind of file that we keep.
struct SqlFormat {
  std::string_view what;  // For messages, such as "store".
  std::int32_t application_id = 0;
  // The statements that take a file from each version to the next, starting from an empty one.
  std::span<const char* const> migrations;
};

// For one thread at a time. Errors begin with the file's name.
class Database {
 public:
  using Visit = std::function<void(const SqlRow&)>;

  // For a file from elsewhere: nothing is written beside it, and its views are not run.
  static Result<Database> OpenToRead(const std::string& path, std::string name);
  // Creates the file, for its owner alone, or brings it to the latest version. Refuses any other file, and a later
  // version, without changing it. What Write has committed survives a crash or a loss of power.
  static Result<Database> OpenToKeep(const std::string& path, const SqlFormat& format);
  // Beside a process that may be writing.
  static Result<Database> OpenKept(const std::string& path, const SqlFormat& format);
  // Whether the path is a regular file of that format, in any version.
  static bool IsFile(const std::string& path, const SqlFormat& format);

  // False also where the table is absent, or is a view.
  [[nodiscard]] bool HasColumn(const std::string& table, const std::string& column) const;
  Status Query(const std::string& sql, const Visit& visit) const { return Query(sql, {}, visit); }
  // Each statement is prepared once and kept, so `visit` may not run the same one.
  Status Query(const std::string& sql, const SqlValues& values, const Visit& visit) const;
  // The first column of the last row, unless that is NULL.
  [[nodiscard]] Result<std::optional<std::int64_t>> Integer(const std::string& sql, const SqlValues& values = {}) const;
  Status Execute(const std::string& sql, const SqlValues& values = {});

  // Commits all that `change` did, or none of it.
  Status Write(const std::function<Status()>& change);
  // The queries of `look` all see one state of the file.
  Status Read(const std::function<Status()>& look) const;

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  static Result<Database> Open(const std::string& path, const char* query, int flags, std::string name);
  Database(sqlite3* handle, std::string name);
  [[nodiscard]] std::unexpected<Error> Failure() const;
  Status Run(const std::string& statements) const;
  [[nodiscard]] Result<std::size_t> Version(const SqlFormat& format) const;
  Status Transact(const char* begin, const std::function<Status()>& work) const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  mutable std::map<std::string, Statement, std::less<>> statements_;
  std::string name_;
};

}  // namespace unidle
