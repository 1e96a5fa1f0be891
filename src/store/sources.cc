#include "store/sources.h"

#include <utility>

#include "store/values.h"

namespace unidle::store {
namespace {

// Adds what a row of `sources` holds.
void ReadNotes(Json json, Notes& notes, std::vector<Source>& sources) {
  for (const Json source : json["sources"].Items()) {
    sources.push_back(
        {source["name"].Text(), source["format"].Text(), WholeOf(source["records"]), WholeOf(source["skipped"])});
  }
  for (const Json item : json["warnings"].Items()) {
    Warning warning{item["id"].Text(), item["message"].Text(), WholeOf(item["count"])};
    warning.examples = item["examples"].Texts();
    notes.Merge(warning);
  }
  for (const Json item : json["skipped"].Items()) {
    notes.Merge(Skipped{item["cause"].Text(), WholeOf(item["count"]), item["file"].Text(), WholeOf(item["line"]),
                        item["value"].Text()});
  }
}

std::string NotesText(const Notes& notes, const std::vector<Source>& sources) {
  Out out = {{"sources", Out::array()}, {"warnings", Out::array()}, {"skipped", Out::array()}};
  for (const Source& source : sources) {
    out["sources"].push_back(
        {{"name", source.name}, {"format", source.format}, {"records", source.records}, {"skipped", source.skipped}});
  }
  for (const Warning& warning : notes.warnings()) {
    out["warnings"].push_back(
        {{"id", warning.id}, {"message", warning.message}, {"count", warning.count}, {"examples", warning.examples}});
  }
  for (const Skipped& skipped : notes.skipped()) {
    out["skipped"].push_back({{"cause", skipped.cause},
                              {"count", skipped.count},
                              {"file", skipped.file},
                              {"line", skipped.line},
                              {"value", skipped.value}});
  }
  return Dump(out);
}

}  // namespace

Status AddSource(const Records& records, const Reading& reading, Time seen, Database& database) {
  const std::string_view name = reading.source;
  Notes notes = records.notes;
  // What an earlier reading of a live source had to leave out is still missing.
  if (reading.cursor && notes.skipped().empty()) {
    Notes before;
    std::vector<Source> unused;
    JsonParser parser;
    UNIDLE_TRY(database.Query("SELECT notes FROM sources WHERE name = ?", {name}, [&](const SqlRow& row) {
      ReadNotes(parser.Parse(row.Text(0)).value_or(Json()), before, unused);
    }));
    for (const Skipped& skipped : before.skipped()) {
      notes.Merge(skipped);
    }
  }
  const std::string text = NotesText(notes, records.sources);
  return database.Execute("INSERT OR REPLACE INTO sources VALUES (?, ?, ?, ?)",
                          {name, Sql(reading.cursor), Sql(seen), std::string_view(text)});
}

Status LoadSources(const Database& database, Records& records) {
  JsonParser parser;
  return database.Query("SELECT notes FROM sources ORDER BY seen DESC, name", [&](const SqlRow& row) {
    ReadNotes(parser.Parse(row.Text(0)).value_or(Json()), records.notes, records.sources);
  });
}

}  // namespace unidle::store
