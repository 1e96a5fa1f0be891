#pragma once

#include <functional>

// CRIU before 4.2 asks every socket for two options that Linux, from 6.16 on, keeps for Unix sockets alone, and gives
// up when it is refused. So it could save no server. We answer "off" for the kernel, which is what they are.
namespace unidle::checkpoint {

bool KernelRefusesSocketOptions();
// Runs `work` on a thread of its own, and answers for the programs that it starts. Where the kernel will not let us,
// it just runs it.
void AnsweringSocketOptions(const std::function<void()>& work);

}  // namespace unidle::checkpoint
