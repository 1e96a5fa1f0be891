#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>
#include <vector>

#include "base/crc.h"
#include "base/file.h"

namespace unidle {
namespace {

TEST(Threads, AChecksumCoversEveryPieceOfALargeFile) {
  constexpr off_t kBytes = off_t{65} << 20U;
  const File file = File::Temporary().value();
  ASSERT_EQ(ftruncate(file.descriptor(), kBytes), 0);
  const std::string of_zeros = CrcOfFile(file, 0, kBytes).value();
  ASSERT_EQ(pwrite(file.descriptor(), "x", 1, kBytes - 1), 1);
  EXPECT_NE(CrcOfFile(file, 0, kBytes).value(), of_zeros);
}

// Each thread has a file and a folder in the making for nearly all of the time.
[[noreturn]] void WriteUntilStopped(const std::filesystem::path& folder) {
  std::vector<std::thread> threads;
  for (const char* name : {"a", "b", "c"}) {
    threads.emplace_back([&folder, name] {
      for (int round = 0;; ++round) {
        const auto writer = FileWriter::Create(folder / name);
        const auto inner = TemporaryFolder::Create(folder / name);
        if (round == 100) {
          kill(getpid(), SIGTERM);
        }
      }
    });
  }
  while (true) {
    pause();
  }
}

TEST(Threads, ASignalRemovesTheDraftsOfEveryThreadAndNotThoseOfTheParentProcess) {
  const TemporaryFolder folder = TemporaryFolder::Create().value();
  EXPECT_EXIT(WriteUntilStopped(folder.path()), testing::KilledBySignal(SIGTERM), "");
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace unidle
