#pragma once

namespace unidle {

// Call first in main. The programs that we start inherit none of it.
// - A closed standard descriptor is filled, so that no file takes its number and gets our output. Reading the input or
//   writing the output still fails.
// - A write past `ulimit -f` fails as on a full disk, and does not end the process.
void SetUpProcess();

}  // namespace unidle
