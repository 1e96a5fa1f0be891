#include "formats/records.h"

#include "base/escape.h"
#include "base/input_limits.h"
#include "model/host_list.h"

namespace unidle {

Parsed<std::vector<std::string>> Records::ListHosts(std::string_view list) {
  const auto count = CountHosts(list);
  if (!count) {
    return Unreadable(count.error().message, list);
  }
  listed_hosts += *count;
  // ReadInput refuses the file once its reader returns.
  if (listed_hosts > limits::kListedHosts) {
    return Unreadable("past the limit on node names");
  }
  return ExpandHostList(list).value_or(std::vector<std::string>());
}

void Records::Skip(const Fault& fault, const Input& input, std::int64_t line) {
  notes.Skip(fault.cause, input.name(), line, fault.value);
  notes.Warn("skipped_records", "some records could not be read and are left out");
  if (sources.back().skipped++ == 0) {
    sources.back().first_fault = input.At(line, fault.cause + (fault.value.empty() ? "" : ": " + Quoted(fault.value)));
  }
}

}  // namespace unidle
