#pragma once

#include "cli/values.h"
#include "server/api.h"

namespace unidle::cli {

// Lets the API read a request's body as the flags of `simulate` or `plan`, less all that would reach outside it.
// `money` prices a plan that names no prices.
void AddRequestReaders(const PriceFlags& money, server::ApiOptions& options);

}  // namespace unidle::cli
