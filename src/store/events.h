#pragma once

#include "store/schema.h"
#include "store/store.h"

// Outages, failures, reservations, quotas and other names of nodes.
namespace unidle::store {

Status AddEvents(Records& records, Time seen, Database& database);
// Takes back any absence of the node in that time.
Status NotePresence(std::string_view node, Span span, Database& database);
Status ForgetEvents(Time before, Database& database);
Status LoadEvents(const Database& database, Records& records);

}  // namespace unidle::store
