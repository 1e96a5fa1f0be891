#include "store/spans.h"

namespace unidle::store {
namespace {

std::string Where(const Spans& spans) {
  return " FROM " + spans.table + " WHERE " + spans.key + " AND ends >= ? AND begins <= ?";
}

SqlValues With(const Spans& spans, Span span) {
  SqlValues values = spans.values;
  values.insert(values.end(), {Sql(span.from), Sql(span.to)});
  return values;
}

Status Insert(const Spans& spans, Span span, Database& database) {
  std::string sql = "INSERT OR REPLACE INTO " + spans.table + " VALUES (";
  for (std::size_t i = 0; i < spans.values.size(); ++i) {
    sql += "?, ";
  }
  return database.Execute(sql + "?, ?)", With(spans, span));
}

Spans Coverage(std::string_view kind) { return {"coverage", "kind = ?", {kind}}; }

}  // namespace

Status Spans::Join(Span span, Database& database) const {
  Span whole = span;
  for (const Span other : UNIDLE_TRY(Touching(span, database))) {
    whole.Include(other.from);
    whole.Include(other.to);
  }
  UNIDLE_TRY(database.Execute("DELETE" + Where(*this), With(*this, span)));
  return Insert(*this, whole, database);
}

Status Spans::Cut(Span span, Database& database) const {
  const std::vector<Span> touched = UNIDLE_TRY(Touching(span, database));
  UNIDLE_TRY(database.Execute("DELETE" + Where(*this), With(*this, span)));
  for (const Span other : touched) {
    for (const Span rest : {Span{other.from, span.from}, Span{span.to, other.to}}) {
      UNIDLE_TRY(rest.empty() ? Status() : Insert(*this, rest, database));
    }
  }
  return {};
}

Result<std::vector<Span>> Spans::Touching(Span span, const Database& database) const {
  std::vector<Span> spans;
  UNIDLE_TRY(database.Query("SELECT begins, ends" + Where(*this) + " ORDER BY begins", With(*this, span),
                            [&](const SqlRow& row) { spans.push_back({TimeAt(row, 0), TimeAt(row, 1)}); }));
  return spans;
}

Spans JobsCollected() { return Coverage("jobs"); }
Spans UsersLacking() { return Coverage("lacks_users"); }
Spans WaitsLacking() { return Coverage("lacks_waits"); }

}  // namespace unidle::store
