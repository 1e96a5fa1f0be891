#include "node/stage/rotation.h"

#include <gtest/gtest.h>

namespace unidle::node::stage {
namespace {

using namespace std::chrono_literals;

constexpr Rotation::Clock::time_point kStart{1h};

SafeFile Shard(std::int64_t save, int rank) {
  return {{.path = std::to_string(save) + "_" + std::to_string(rank), .size = 9000, .modified_ns = save * 10 + rank},
          save};
}

TEST(Rotation, WaitsUntilTheJobHasStoppedDeleting) {
  Rotation rotation("local");
  rotation.NoteDeleted(Shard(1, 0), kStart);
  const std::vector<SafeFile> kept = {Shard(2, 0)};
  EXPECT_EQ(rotation.Superseded(kept, kStart + 400ms).size(), 0);
  EXPECT_EQ(rotation.Superseded(kept, kStart + 2s).size(), 1);
  EXPECT_EQ(rotation.Superseded(kept, std::nullopt).size(), 1);
}

TEST(Rotation, RanksThatEachDeleteAndThenWriteMakeOneSweep) {
  Rotation rotation("local");
  for (int rank = 0; rank < 2; ++rank) {
    rotation.NoteDeleted(Shard(1, rank), kStart + rank * 400ms);
    rotation.NoteNewData();
  }
  EXPECT_EQ(rotation.Superseded({Shard(2, 0)}, std::nullopt).size(), 0);
  EXPECT_EQ(rotation.Superseded({Shard(2, 0), Shard(2, 1)}, std::nullopt).size(), 2);
}

TEST(Rotation, OneSaveReplacesManyThatWentApart) {
  Rotation rotation("local");
  for (int save = 1; save <= 5; ++save) {
    rotation.NoteNewData();
    rotation.NoteDeleted(Shard(save, 0), kStart + save * 1min);
  }
  EXPECT_EQ(rotation.Superseded({Shard(6, 0)}, std::nullopt).size(), 5);
}

}  // namespace
}  // namespace unidle::node::stage
