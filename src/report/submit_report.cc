#include "report/submit_report.h"

#include "report/json_values.h"

namespace unidle {

std::string SubmissionJson(const Submitted& submitted, const Notes& notes) {
  json::Out out = {
      {"schema", 1},
      {"kind", "submission"},
      {"target", submitted.target},
      {"cluster", json::TextIf(submitted.cluster)},
      {"context", json::TextIf(submitted.context)},
      {"name", submitted.name},
      {"applied", !submitted.id.empty()},
      {"id", json::TextIf(submitted.id)},
      {"time_limit_s", json::NumberIf(submitted.minutes.has_value(), 60.0 * submitted.minutes.value_or(0))},
      {"text", submitted.text}};
  json::AddNotes(notes, out);
  return json::Dump(out);
}

}  // namespace unidle
