#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"

struct sqlite3;
struct sqlite3_stmt;

namespace unidle {

// Valid during the call that it is passed to. NULL reads as 0 or as empty text.
class SqlRow {
 public:
  explicit SqlRow(sqlite3_stmt* statement) : statement_(statement) {}

  [[nodiscard]] bool IsNull(int column) const;
  [[nodiscard]] std::int64_t Integer(int column) const;
  [[nodiscard]] std::string_view Text(int column) const;

 private:
  sqlite3_stmt* statement_;
};

class Database {
 public:
  // For a file from elsewhere: nothing is written beside it, and its views are not run. Errors begin with `name`.
  static Result<Database> OpenToRead(const std::string& path, std::string name);

  // False also where the table is absent, or is a view.
  [[nodiscard]] bool HasColumn(const std::string& table, const std::string& column) const;
  Status Query(const std::string& sql, const std::function<void(const SqlRow&)>& visit) const;

 private:
  Database(sqlite3* handle, std::string name);
  [[nodiscard]] std::unexpected<Error> Failure() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::string name_;
};

}  // namespace unidle
