#pragma once

#include "store/schema.h"
#include "store/store.h"

// Where the history came from, and what its readers warned of.
namespace unidle::store {

Status AddSource(const Records& records, const Reading& reading, Time seen, Database& database);
Status LoadSources(const Database& database, Records& records);

}  // namespace unidle::store
