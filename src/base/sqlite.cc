#include "base/sqlite.h"

#include <sqlite3.h>

#include "base/escape.h"

namespace unidle {

bool SqlRow::IsNull(int column) const { return sqlite3_column_type(statement_, column) == SQLITE_NULL; }

std::int64_t SqlRow::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view SqlRow::Text(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column));
  return text == nullptr ? "" : text;
}

Database::Database(sqlite3* handle, std::string name) : handle_(handle, sqlite3_close), name_(std::move(name)) {}

std::unexpected<Error> Database::Failure() const { return InputError(name_ + ": " + sqlite3_errmsg(handle_.get())); }

Result<Database> Database::OpenToRead(const std::string& path, std::string name) {
  sqlite3* handle = nullptr;
  const int code = sqlite3_open_v2(("file:" + ForUrl(path) + "?immutable=1").c_str(), &handle,
                                   SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  Database database(handle, std::move(name));
  if (code != SQLITE_OK) {
    return database.Failure();
  }
  sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
  sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  // This lets a file that is shorter than its header says be opened, and read as far as it goes.
  sqlite3_db_config(handle, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, nullptr);
  UNIDLE_TRY(database.Query("SELECT count(*) FROM sqlite_master", [](const SqlRow&) {}));
  return database;
}

bool Database::HasColumn(const std::string& table, const std::string& column) const {
  return sqlite3_table_column_metadata(handle_.get(), nullptr, table.c_str(), column.c_str(), nullptr, nullptr, nullptr,
                                       nullptr, nullptr) == SQLITE_OK;
}

Status Database::Query(const std::string& sql, const std::function<void(const SqlRow&)>& visit) const {
  sqlite3_stmt* prepared = nullptr;
  if (sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &prepared, nullptr) != SQLITE_OK) {
    return Failure();
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement(prepared, sqlite3_finalize);
  int code = sqlite3_step(prepared);
  for (; code == SQLITE_ROW; code = sqlite3_step(prepared)) {
    visit(SqlRow(prepared));
  }
  return code == SQLITE_DONE ? Status() : Failure();
}

}  // namespace unidle
