#pragma once

#include <string>
#include <vector>

#include "store/schema.h"

namespace unidle::store {

// The rows of a table that have the same values in its first columns, as a set of time. The last two columns are
// `begins` and `ends`.
struct Spans {
  std::string table;
  std::string key;  // Such as "node = ? AND kind = ?", for each of the first columns in order.
  SqlValues values;

  Status Join(Span span, Database& database) const;
  Status Cut(Span span, Database& database) const;
  // Those that touch `span`, in order.
  [[nodiscard]] Result<std::vector<Span>> Touching(Span span, const Database& database) const;
};

// What is known of the jobs of a time.
Spans JobsCollected();
Spans UsersLacking();
Spans WaitsLacking();

}  // namespace unidle::store
