#include "formats/records.h"

#include "base/escape.h"

namespace unidle {

void Records::Skip(const Fault& fault, const Input& input, std::int64_t line) {
  notes.Skip(fault.cause, input.name(), line, fault.value);
  notes.Warn("skipped_records", "some records could not be read and are left out");
  if (sources.back().skipped++ == 0) {
    sources.back().first_fault = input.At(line, fault.cause + (fault.value.empty() ? "" : ": " + Quoted(fault.value)));
  }
}

}  // namespace unidle
