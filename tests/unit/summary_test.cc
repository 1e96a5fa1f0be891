#include "store/summary.h"

#include <gtest/gtest.h>

#include <string>

#include "base/random.h"

namespace unidle {
namespace {

using std::chrono::minutes;
using std::chrono::seconds;

TEST(Summary, UnpacksAsItWasPackedAndRefusesWhatIsCutShort) {
  Random random(7);
  store::Summary summary;
  for (std::vector<store::Point>& points : summary.points) {
    for (Duration time{}; time < store::kSummaryLength; time += seconds{1 + random.Below(400)}) {
      const store::Holders holders{{"team", std::to_string(random.Below(3))}};
      points.push_back({time, static_cast<std::int64_t>(random.Below(1'000'000)),
                        static_cast<std::int64_t>(1 + random.Below(9)), summary.IndexOf(holders)});
    }
  }
  const std::string packed = summary.Pack();
  const store::Summary unpacked = store::Summary::Unpack(packed).value_or(store::Summary());
  EXPECT_EQ(unpacked.holders, summary.holders);
  EXPECT_EQ(unpacked.points, summary.points);
  for (std::size_t size = 0; size < packed.size(); size += 13) {
    EXPECT_FALSE(store::Summary::Unpack(packed.substr(0, size))) << size;
  }
}

TEST(Summary, KeepsTheStepThatWasMadeFromMoreSamplesAndItsJob) {
  store::Summary old;
  old.points[0] = {{seconds{30}, 10, 4, old.IndexOf({{"", "7"}})}, {seconds{70}, 20, 1}, {seconds{150}, 30, 4}};
  store::Summary newer;
  newer.points[0] = {{seconds{31}, 11, 4}, {seconds{90}, 21, 4}, {seconds{170}, 31, 1}};
  old.Merge(newer, minutes{1});
  const std::vector<store::Point> want = {{seconds{31}, 11, 4, 1}, {seconds{90}, 21, 4}, {seconds{150}, 30, 4}};
  EXPECT_EQ(old.points[0], want);
}

}  // namespace
}  // namespace unidle
