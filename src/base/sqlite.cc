#include "base/sqlite.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sqlite3.h>

#include <cerrno>
#include <filesystem>

#include "base/escape.h"
#include "base/file.h"

namespace unidle {
namespace {

constexpr int kBusyMilliseconds = 60'000;

struct Binder {
  sqlite3_stmt* statement;
  int at;

  int operator()(std::monostate /*null*/) const { return sqlite3_bind_null(statement, at); }
  int operator()(std::int64_t value) const { return sqlite3_bind_int64(statement, at, value); }
  int operator()(double value) const { return sqlite3_bind_double(statement, at, value); }
  int operator()(std::string_view text) const {
    return sqlite3_bind_text64(statement, at, text.empty() ? "" : text.data(), text.size(), SQLITE_STATIC, SQLITE_UTF8);
  }
  int operator()(SqlBytes blob) const {
    return sqlite3_bind_blob64(statement, at, blob.bytes.empty() ? "" : blob.bytes.data(), blob.bytes.size(),
                               SQLITE_STATIC);
  }
};

}  // namespace

bool SqlRow::IsNull(int column) const { return sqlite3_column_type(statement_, column) == SQLITE_NULL; }

std::int64_t SqlRow::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

double SqlRow::Real(int column) const { return sqlite3_column_double(statement_, column); }

std::string_view SqlRow::Text(int column) const {
  const auto* text = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return text == nullptr ? ""
                         : std::string_view(text, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column)));
}

Database::Database(sqlite3* handle, std::string name) : handle_(handle, sqlite3_close_v2), name_(std::move(name)) {}

std::unexpected<Error> Database::Failure() const {
  std::string message = name_ + ": " + sqlite3_errmsg(handle_.get());
  switch (sqlite3_errcode(handle_.get())) {
    case SQLITE_BUSY:
    case SQLITE_FULL:
    case SQLITE_IOERR:
    case SQLITE_READONLY:
      return ExternalError(std::move(message));
    default:
      return InputError(std::move(message));
  }
}

Result<Database> Database::Open(const std::string& path, const char* query, int flags, std::string name) {
  sqlite3* handle = nullptr;
  const int code = sqlite3_open_v2(("file:" + ForUrl(path.starts_with('/') ? path : "./" + path) + query).c_str(),
                                   &handle, flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  Database database(handle, std::move(name));
  if (code != SQLITE_OK) {
    return database.Failure();
  }
  sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
  sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  sqlite3_busy_timeout(handle, kBusyMilliseconds);
  return database;
}

Result<Database> Database::OpenToRead(const std::string& path, std::string name) {
  Database database = UNIDLE_TRY(Open(path, "?immutable=1", SQLITE_OPEN_READONLY, std::move(name)));
  // This lets a file that is shorter than its header says be opened, and read as far as it goes.
  sqlite3_db_config(database.handle_.get(), SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, nullptr);
  UNIDLE_TRY(database.Run("SELECT count(*) FROM sqlite_master"));
  return database;
}

Result<std::size_t> Database::Version(const SqlFormat& format) const {
  const std::int64_t id = UNIDLE_TRY(Integer("PRAGMA application_id")).value_or(0);
  const auto version = static_cast<std::size_t>(UNIDLE_TRY(Integer("PRAGMA user_version")).value_or(0));
  if (id == 0 && version == 0 && UNIDLE_TRY(Integer("SELECT count(*) FROM sqlite_master")) == 0) {
    return 0;
  }
  if (id != format.application_id) {
    return InputError(fmt::format("{}: this database is not a {} of unidle's", name_, format.what));
  }
  if (version > format.migrations.size()) {
    return InputError(fmt::format("{}: the {} has version {}, and this unidle knows only up to {}; upgrade unidle",
                                  name_, format.what, version, format.migrations.size()));
  }
  return version;
}

Result<Database> Database::OpenToKeep(const std::string& path, const SqlFormat& format) {
  // SQLite would let everyone read it. Closing a descriptor drops the process's locks, so no file is opened that is
  // there.
  if (const File created(open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600));
      !created.is_open() && errno != EEXIST) {
    return ExternalError(fmt::format("cannot create {}: {}", path, SystemError()));
  }
  Database database = UNIDLE_TRY(Open(path, "", SQLITE_OPEN_READWRITE, path));
  if (UNIDLE_TRY(database.Version(format)) < format.migrations.size()) {
    const auto upgrade = [&]() -> Status {
      for (const char* migration : format.migrations.subspan(UNIDLE_TRY(database.Version(format)))) {
        UNIDLE_TRY(database.Run(migration));
      }
      return database.Run(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", format.application_id,
                                      format.migrations.size()));
    };
    UNIDLE_TRY(database.Write(upgrade));
  }
  // Only now, so that the header says what the file is even if the log is never played into it.
  UNIDLE_TRY(database.Run("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 4194304"));
  // A reader who may not write to the folder needs the log's files to be there.
  int persist = 1;
  sqlite3_file_control(database.handle_.get(), nullptr, SQLITE_FCNTL_PERSIST_WAL, &persist);
  UNIDLE_TRY(database.Run("SELECT count(*) FROM sqlite_master"));
  return database;
}

Result<Database> Database::OpenKept(const std::string& path, const SqlFormat& format) {
  Database database = UNIDLE_TRY(Open(path, "", SQLITE_OPEN_READONLY, path));
  Result<std::size_t> version = database.Version(format);
  std::error_code ignored;
  // A copy in a folder that cannot be written has no log, and can get none.
  if (!version && !std::filesystem::exists(path + "-wal", ignored)) {
    database = UNIDLE_TRY(Open(path, "?immutable=1", SQLITE_OPEN_READONLY, path));
    version = database.Version(format);
  }
  if (UNIDLE_TRY(version) < format.migrations.size()) {
    return OpenToKeep(path, format);
  }
  return database;
}

bool Database::IsFile(const std::string& path, const SqlFormat& format) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    return false;
  }
  const Result<Database> database = Open(path, "?immutable=1", SQLITE_OPEN_READONLY, path);
  if (!database) {
    return false;
  }
  sqlite3_db_config(database->handle_.get(), SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, nullptr);
  return database->Integer("PRAGMA application_id").value_or(0) == format.application_id;
}

bool Database::HasColumn(const std::string& table, const std::string& column) const {
  return sqlite3_table_column_metadata(handle_.get(), nullptr, table.c_str(), column.c_str(), nullptr, nullptr, nullptr,
                                       nullptr, nullptr) == SQLITE_OK;
}

Status Database::Run(const std::string& statements) const {
  return sqlite3_exec(handle_.get(), statements.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK ? Status() : Failure();
}

Status Database::Query(const std::string& sql, const SqlValues& values, const Visit& visit) const {
  auto kept = statements_.find(sql);
  if (kept == statements_.end()) {
    sqlite3_stmt* prepared = nullptr;
    if (sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &prepared, nullptr) != SQLITE_OK) {
      return Failure();
    }
    kept = statements_.emplace(sql, Statement(prepared, sqlite3_finalize)).first;
  }
  const Statement running(kept->second.get(), sqlite3_reset);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::visit(Binder{running.get(), static_cast<int>(i + 1)}, values[i]) != SQLITE_OK) {
      return Failure();
    }
  }
  int code = sqlite3_step(running.get());
  for (; code == SQLITE_ROW; code = sqlite3_step(running.get())) {
    visit(SqlRow(running.get()));
  }
  return code == SQLITE_DONE ? Status() : Failure();
}

Result<std::optional<std::int64_t>> Database::Integer(const std::string& sql, const SqlValues& values) const {
  std::optional<std::int64_t> found;
  UNIDLE_TRY(Query(sql, values,
                   [&](const SqlRow& row) { found = row.IsNull(0) ? std::nullopt : std::optional(row.Integer(0)); }));
  return found;
}

Status Database::Execute(const std::string& sql, const SqlValues& values) {
  return Query(sql, values, [](const SqlRow& /*row*/) {});
}

Status Database::Transact(const char* begin, const std::function<Status()>& work) const {
  UNIDLE_TRY(Run(begin));
  // It does nothing after a commit.
  const std::unique_ptr<sqlite3, void (*)(sqlite3*)> undo(handle_.get(), [](sqlite3* handle) {
    if (sqlite3_get_autocommit(handle) == 0) {
      sqlite3_exec(handle, "ROLLBACK", nullptr, nullptr, nullptr);
    }
  });
  UNIDLE_TRY(work());
  return Run("COMMIT");
}

Status Database::Write(const std::function<Status()>& change) {
  UNIDLE_TRY(Transact("BEGIN IMMEDIATE", change));
  // The change is safe in the log either way. This makes a plain copy of the file whole, unless a reader is in the way.
  sqlite3_wal_checkpoint_v2(handle_.get(), nullptr, SQLITE_CHECKPOINT_PASSIVE, nullptr, nullptr);
  return {};
}

Status Database::Read(const std::function<Status()>& look) const { return Transact("BEGIN", look); }

}  // namespace unidle
