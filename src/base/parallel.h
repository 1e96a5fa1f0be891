#pragma once

#include <cstddef>
#include <functional>

namespace unidle {

// Calls work(0) to work(count - 1) on up to `most_threads` of the machine's cores. An exception is thrown again here.
void InParallel(std::size_t count, std::size_t most_threads, const std::function<void(std::size_t)>& work);

}  // namespace unidle
