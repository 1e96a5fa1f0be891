#pragma once

#include "store/schema.h"
#include "store/store.h"

namespace unidle::store {

// Takes the nodes out of `records`, and adds an outage for the time that a node was away.
Status AddNodes(Records& records, const Reading& reading, const Facts& facts, Database& database);
Status LoadNodes(const Database& database, Records& records);

}  // namespace unidle::store
