// Jobs rotate real files while an outbox looks on. The clock is made up, and REMOTE is a set of names.

#include <fcntl.h>
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <fstream>
#include <random>
#include <set>

#include "node/stage/outbox.h"

namespace unidle::node::stage {
namespace {

using namespace std::chrono_literals;
using Paths = std::vector<std::string>;
using Time = std::chrono::milliseconds;

Paths Shards(int step, int count, const std::string& separator = "_") {
  Paths paths;
  paths.reserve(static_cast<std::size_t>(count));
  for (int rank = 0; rank < count; ++rank) {
    paths.push_back(fmt::format("s{}{}{}.pt", step, separator, rank));
  }
  return paths;
}

class Site {
 public:
  // What has been written so far is in REMOTE, other than `unsent`.
  void Start(const std::set<std::string>& unsent = {}) {
    Listing safe = Walk(local_, Crew()).value();
    std::erase_if(safe, [&](const Entry& entry) { return entry.kind == Kind::kFolder || unsent.contains(entry.path); });
    for (const Entry& entry : safe) {
      remote.insert(entry.path);
    }
    outbox_ = std::make_unique<Outbox>(local_, safe, [this] { return Outbox::Clock::time_point(now_); });
  }
  void Write(const Paths& paths, std::size_t bytes = 5000) {
    for (const std::string& path : paths) {
      std::filesystem::create_directories((local_ / path).parent_path());
      std::ofstream(local_ / path) << std::string(bytes, 'x');
      const timespec time{.tv_sec = ++writes_};
      const std::array times = {time, time};
      utimensat(AT_FDCWD, (local_ / path).c_str(), times.data(), 0);
    }
  }
  void Delete(const Paths& paths) {
    for (const std::string& path : paths) {
      std::filesystem::remove(local_ / path);
      if (!ParentOf(path).empty()) {
        rmdir((local_ / ParentOf(path)).c_str());
      }
    }
  }
  [[nodiscard]] std::ofstream Open(const std::string& path) const { return {local_ / path}; }

  // Lets time pass, and looks.
  void Pass(Time time, bool job_ended = false) {
    now_ += time;
    const Survey survey = outbox_->Look(job_ended).value();
    for (const Outgoing& file : survey.ready) {
      remote.insert(file.parcel.entry.path);
      outbox_->NoteSafe(file.parcel.entry);
    }
    for (const Entry& entry : outbox_->Superseded(job_ended)) {
      remote.erase(entry.path);
      outbox_->Forget(entry.path);
    }
  }
  void Rest() {
    Pass(400ms);
    Pass(2s);
  }
  void End() { Pass(0s, true); }
  [[nodiscard]] bool Has(const Paths& paths) const {
    return std::ranges::all_of(paths, [&](const std::string& path) { return remote.contains(path); });
  }

  std::set<std::string> remote;

 private:
  TemporaryFolder folder_ = TemporaryFolder::Create().value();
  Path local_ = folder_.path();
  Time now_ = 1h;
  time_t writes_ = 0;
  std::unique_ptr<Outbox> outbox_;
};

// The looks fall between any two of the job's calls, so every place where it could die is checked.
void Rotate(unsigned seed) {
  std::mt19937 random(seed);
  const auto below = [&](unsigned limit) { return static_cast<int>(random() % limit); };
  const int count = 1 + below(4);
  const int kept = 1 + below(3);
  const std::string separator = below(2) == 0 ? "/" : "_";
  const bool deletes_first = below(2) == 0;
  constexpr int kSteps = 6;
  Site site;
  const auto each = [&](int step, bool writes) {
    Paths paths = Shards(step, count, separator);
    std::ranges::shuffle(paths, random);
    for (const std::string& path : paths) {
      writes ? site.Write({path}) : site.Delete({path});
      // Writing has no pause in which all could come to rest. Deleting may have any.
      for (int looks = below(writes ? 2 : 3); looks > 0; --looks) {
        site.Pass(Time(1 + below(writes ? 900 : 5000)));
        const auto is_whole = [&](const std::string& name) {
          return site.Has(Shards(std::stoi(name.substr(1)), count, separator));
        };
        EXPECT_TRUE(std::ranges::any_of(site.remote, is_whole)) << "at " << path;
      }
    }
  };
  site.Write(Shards(0, count, separator));
  site.Start();
  for (int step = 1; step <= kSteps; ++step) {
    each(deletes_first ? step - kept : step, !deletes_first);
    each(deletes_first ? step : step - kept, deletes_first);
    site.Rest();
  }
  EXPECT_EQ(site.remote.size(), kept * count);
  each(kSteps, false);
  site.End();
  EXPECT_TRUE(site.Has(Shards(kSteps, count, separator)));
}

TEST(Rotation, RemoteAlwaysHasAWholeCheckpointAndNoMoreThanTheJobKeeps) {
  for (unsigned seed = 1; seed <= 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Rotate(seed);
  }
}

TEST(Rotation, NothingButAWholeSaveReplacesOne) {
  Paths old = Shards(1, 60, "/");
  old.emplace_back("s1/.metadata");
  Paths pictures = old;
  for (std::string& path : pictures) {
    path = fmt::format("samples/{}.png", path);
  }
  Paths whole = Shards(2, 60, "/");
  whole.emplace_back("s2/.metadata");
  const std::vector<std::tuple<Paths, std::size_t, bool>> cases = {{whole, 5000, true},
                                                                   {whole, 4950, true},
                                                                   {whole, 4600, false},
                                                                   {Shards(2, 60, "/"), 5000, false},
                                                                   {pictures, 5000, false}};
  for (const auto& [written, bytes, replaces] : cases) {
    Site site;
    site.Write(old);
    site.Start();
    site.Delete(old);
    site.Write(written, bytes);
    site.End();
    EXPECT_EQ(site.Has(old), !replaces) << written.back() << " " << bytes;
  }
}

TEST(Rotation, ASaveThatWasHalfSentIsStillOneSave) {
  Site site;
  site.Write(Shards(1, 2));
  site.Start({"s1_1.pt"});
  site.Rest();
  site.Delete({"s1_0.pt"});
  site.End();
  EXPECT_TRUE(site.Has(Shards(1, 2)));
}

TEST(Rotation, ASaveWithAPauseOutlastsItsDeletion) {
  for (const Time gap : {400ms, 60'000ms}) {
    Site site;
    site.Start();
    for (const std::string& path : Shards(1, 2)) {
      site.Write({path});
      site.Rest();
    }
    site.Delete({"s1_0.pt"});
    site.Pass(400ms);
    site.Delete({"s1_1.pt"});
    site.Pass(gap);
    site.End();
    EXPECT_TRUE(site.Has(Shards(1, 2)));
  }
}

TEST(Rotation, WhatCrashesLeftGoesOnceAsMuchHasBeenSaved) {
  Site site;
  site.Write({"s1.pt", "s2.pt", "s3.pt"});
  site.Start();
  site.Delete({"s1.pt", "s2.pt"});
  for (int step = 4; step <= 6; ++step) {
    site.Delete({fmt::format("s{}.pt", step - 1)});
    site.Write({fmt::format("s{}.pt", step)});
    site.Rest();
  }
  EXPECT_EQ(site.remote, std::set<std::string>{"s6.pt"});
}

TEST(Rotation, AJobThatNeverRestsLeavesFewBehind) {
  Site site;
  site.Start();
  for (int step = 1; step <= 40; ++step) {
    site.Write({fmt::format("s{}.pt", step)});
    site.Delete({fmt::format("s{}.pt", step - 3)});
    site.Pass(700ms);
  }
  site.End();
  EXPECT_TRUE(site.Has({"s38.pt", "s39.pt", "s40.pt"}));
  EXPECT_LE(site.remote.size(), 9);
}

TEST(Rotation, ADatabaseThatIsAlwaysOpenHoldsItUpForTenMinutes) {
  Site site;
  site.Write({"stale.pt.tmp"});
  site.Start({"stale.pt.tmp"});
  const std::ofstream database = site.Open("metrics.db");
  for (int step = 1; step <= 8; ++step) {
    site.Write({fmt::format("s{}.pt", step)});
    if (step % 2 == 0) {
      site.Pass(400ms);
    }
    site.Delete({fmt::format("s{}.pt", step - 1)});
    site.Rest();
  }
  EXPECT_EQ(site.remote.size(), 8);
  site.Pass(10min);
  EXPECT_EQ(site.remote, std::set<std::string>{"s8.pt"});
}

TEST(Rotation, LikeFilesShareAnEnding) {
  for (const auto& [path, ending] : std::map<std::string, std::string>{{"a/1.PT", "pt"},
                                                                       {"1.pt.tmp", "pt"},
                                                                       {"model.ckpt-500", "ckpt"},
                                                                       {"s.1/.metadata", "metadata"},
                                                                       {"v1.x/chunk", ""},
                                                                       {"ckpt.100", ""},
                                                                       {".tmp", ""}}) {
    EXPECT_EQ(EndingOf(path), ending) << path;
  }
}

}  // namespace
}  // namespace unidle::node::stage
