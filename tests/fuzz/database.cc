#include <sqlite3.h>

#include <memory>

#include "base/text.h"
#include "case.h"

namespace unidle::fuzz {
namespace {

// Tables and rows, and nothing that computes or reaches another file.
int Authorize(void* /*unused*/, int action, const char* first, const char* /*second*/, const char* /*database*/,
              const char* /*trigger*/) {
  const bool is_allowed = action == SQLITE_CREATE_TABLE || action == SQLITE_CREATE_INDEX || action == SQLITE_INSERT ||
                          action == SQLITE_UPDATE || action == SQLITE_READ ||
                          (action == SQLITE_PRAGMA && IsOneOf(first, {"application_id", "user_version"}));
  return is_allowed ? SQLITE_OK : SQLITE_DENY;
}

}  // namespace

// To mutate a database's own bytes would test SQLite, and seldom get past it.
std::string MakeDatabase(std::string_view statements) {
  sqlite3* opened = nullptr;
  Require(sqlite3_open(":memory:", &opened) == SQLITE_OK, "SQLite opens");
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> database(opened, sqlite3_close);
  sqlite3_exec(opened, "PRAGMA page_size = 512", nullptr, nullptr, nullptr);
  sqlite3_set_authorizer(opened, Authorize, nullptr);
  for (const std::string_view line : Split(statements, '\n')) {
    sqlite3_exec(opened, std::string(line).c_str(), nullptr, nullptr, nullptr);
  }
  sqlite3_set_authorizer(opened, nullptr, nullptr);
  sqlite3_int64 size = 0;
  const std::unique_ptr<unsigned char, void (*)(void*)> bytes(sqlite3_serialize(opened, "main", &size, 0),
                                                              sqlite3_free);
  return bytes ? std::string(reinterpret_cast<const char*>(bytes.get()), static_cast<std::size_t>(size)) : "";
}

}  // namespace unidle::fuzz
