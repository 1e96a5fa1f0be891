#include <gtest/gtest.h>

#include <filesystem>

#include "base/file.h"
#include "case.h"

namespace unidle::fuzz {
namespace {

// A seed that is refused would lead the fuzzer nowhere. A case that it found need only be dealt with.
TEST(FuzzCases, SeedsAreReadAndFoundFaultsStayMended) {
  const std::vector<std::string> paths = ListFolder(UNIDLE_FUZZ_CASES).value();
  ASSERT_FALSE(paths.empty());
  for (const std::string& path : paths) {
    Outcome outcome = Outcome::kNoCase;
    EXPECT_NO_THROW(outcome = fuzz::Run(ReadWholeFile(path, SIZE_MAX).value())) << path;
    const bool was_found = std::filesystem::path(path).filename().string().starts_with("found-");
    EXPECT_TRUE(outcome == Outcome::kRead || (was_found && outcome == Outcome::kRefused)) << path;
  }
}

TEST(FuzzCases, ReachNothingOutsideTheirFolder) {
  for (const char* command : {"audit --slurm a", "audit --prometheus a a", "audit b", "audit ../a", "audit --html b a",
                              "plan -- a", "submit a --apply", "run a"}) {
    EXPECT_EQ(fuzz::Run(std::string(command) + "\n-- a --\ngpus,duration\n1,60\n"), Outcome::kNoCase) << command;
  }
}

}  // namespace
}  // namespace unidle::fuzz
