#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>
#include <sstream>

#include "advice/audit.h"
#include "formats/read.h"
#include "reference_ledger.h"

namespace unidle {
namespace {

constexpr int kEpoch = 1'767'225'600;
constexpr int kSeconds = 2400;
constexpr int kTick = 20;  // Runs start and end on a tick, and are sampled between ticks.

int Between(int low, int high) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1)); }

// Gives the job nodes that have room for its whole run, if enough do.
bool FindRoom(const reference::Cluster& cluster, reference::Job& job, int start) {
  for (std::size_t index = 0; index < cluster.nodes.size() && std::ssize(job.nodes) < job.node_count; ++index) {
    reference::Node left = cluster.nodes[index];
    std::vector<bool> taken(static_cast<std::size_t>(left.gpus));
    for (const reference::Job& other : cluster.jobs) {
      if (!other.start || other.end <= start || *other.start >= job.end ||
          std::ranges::count(other.nodes, index) == 0) {
        continue;
      }
      left.cpus -= other.cpus;
      left.memory_gib -= other.memory_gib;
      for (const auto& [node, card] : other.cards) {
        if (node == index) {
          taken[static_cast<std::size_t>(card)] = true;
        }
      }
    }
    if (std::ranges::count(taken, false) < job.gpus || left.cpus < job.cpus || left.memory_gib < job.memory_gib) {
      continue;
    }
    job.nodes.push_back(index);
    for (int card = 0, wanted = job.gpus; wanted > 0; ++card) {
      if (taken[static_cast<std::size_t>(card)]) {
        continue;
      }
      job.cards.emplace_back(index, card);
      --wanted;
    }
  }
  return std::ssize(job.nodes) == job.node_count;
}

reference::Cluster AnyCluster() {
  reference::Cluster cluster{.seconds = kSeconds};
  // With one partition and one model, jobs can run anywhere, which takes a shorter path.
  const int variety = Between(0, 1);
  const auto rarely = [&] { return variety * Between(0, 2) == 2; };
  for (int count = Between(0, 5); count >= 0; --count) {
    const int down_from = Between(0, kSeconds);
    cluster.nodes.push_back({count == 0 ? 4 : 2 * Between(1, 2), count == 0 ? 16 : 8 * Between(1, 2), 32,
                             rarely() ? "h100" : "a100", rarely() ? "short" : "long", down_from,
                             down_from + Between(0, 1) * Between(1, 900)});
  }
  for (int count = Between(1, 16); count > 0; --count) {
    const int start = kTick * Between(0, kSeconds / kTick - 2);
    reference::Job job{.gpus = Between(0, 4),
                       .cpus = 2 * Between(1, 6),
                       .memory_gib = 8 * Between(1, 3),
                       .node_count = Between(0, 4) == 0 ? 2 : 1,
                       .model = Between(0, 3) == 0 ? "a100" : "",
                       .partition = rarely() ? "short" : "long",
                       .eligible = std::max(0, start - Between(0, 900)),
                       .end = std::min(kSeconds, start + kTick * Between(2, 90))};
    if (FindRoom(cluster, job, start)) {
      job.start = start;
    }
    const bool measured = job.start && Between(0, 3) > 0;
    const auto percent = [] { return Between(0, 1) == 0 ? Between(0, 6) : Between(0, 100); };
    while (measured && job.traces.size() < job.cards.size()) {
      job.traces.push_back({percent(), percent(), kTick * Between(0, kSeconds / kTick), Between(0, 100)});
    }
    cluster.jobs.push_back(job);
  }
  return cluster;
}

struct Export {
  std::string header;
  std::vector<std::string> lines;
};

template <typename... Parts>
std::string Line(const Parts&... parts) {
  std::ostringstream line;
  (line << ... << parts) << '\n';
  return line.str();
}

void ExportJob(const reference::Job& job, std::size_t id, Export& sacct, Export& metrics) {
  std::string tres =
      Line("cpu=", job.cpus * job.node_count, ",gres/gpu", job.model.empty() ? "" : ":", job.model, "=",
           job.gpus * job.node_count, ",mem=", job.memory_gib * job.node_count, "G,node=", job.node_count);
  tres.pop_back();
  std::string hosts;
  for (const std::size_t node : job.nodes) {
    hosts += (hosts.empty() ? "n" : ",n") + std::to_string(node);
  }
  sacct.lines.push_back(job.start
                            ? Line(id, "|u", id % 3, "|", job.partition, "|COMPLETED|", kEpoch + job.eligible, "|",
                                   kEpoch + *job.start, "|", kEpoch + job.end, "|", hosts, "|", tres, "|", tres)
                            : Line(id, "|u", id % 3, "|", job.partition, "|PENDING|", kEpoch + job.eligible,
                                   "|Unknown|Unknown|None assigned|", tres, "|"));
  for (std::size_t card = 0; card < job.traces.size(); ++card) {
    const reference::Trace& trace = job.traces[card];
    std::string labels =
        Line("{gpu=\"", job.cards[card].second, "\",Hostname=\"n", job.cards[card].first, "\",hpc_job=\"", id, "\"} ");
    labels.pop_back();
    for (int second = job.start.value_or(0) + kTick / 4; second < job.end; second += kTick / 2) {
      metrics.lines.push_back(Line("DCGM_FI_DEV_GPU_UTIL", labels, second < trace.change ? trace.before : trace.after,
                                   " ", kEpoch + second));
      metrics.lines.push_back(Line("DCGM_FI_PROF_SM_ACTIVE", labels, trace.sm / 100.0, " ", kEpoch + second));
    }
  }
}

std::vector<Export> ExportsOf(const reference::Cluster& cluster) {
  Export nodes;
  Export events{"NodeName|TimeStart|TimeEnd|State|Reason\n"};
  Export sacct{"JobID|User|Partition|State|Submit|Start|End|NodeList|ReqTRES|AllocTRES\n"};
  Export metrics;
  for (std::size_t i = 0; i < cluster.nodes.size(); ++i) {
    const reference::Node& node = cluster.nodes[i];
    nodes.lines.push_back(Line("NodeName=n", i, " CPUTot=", node.cpus, " Gres=gpu:", node.model, ":", node.gpus,
                               " RealMemory=", node.memory_gib * 1024, " Partitions=", node.partition));
    events.lines.push_back(Line("n", i, "|", kEpoch + node.down_from, "|", kEpoch + node.down_to, "|DRAIN|test"));
  }
  for (std::size_t i = 0; i < cluster.jobs.size(); ++i) {
    ExportJob(cluster.jobs[i], i + 1, sacct, metrics);
  }
  return {nodes, events, sacct, metrics};
}

// Shuffles the files and their lines, and cuts each file into two that overlap.
std::vector<Export> Scrambled(std::vector<Export> files, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Export> halves;
  for (Export& file : files) {
    std::ranges::shuffle(file.lines, random);
    const auto third = std::ssize(file.lines) / 3;
    halves.push_back({file.header, {file.lines.begin(), file.lines.end() - third}});
    halves.push_back({file.header, {file.lines.begin() + third, file.lines.end()}});
  }
  std::ranges::shuffle(halves, random);
  return halves;
}

Audit AuditOf(const std::vector<Export>& files, const StatedCapacity& capacity = {}) {
  Records records;
  for (const Export& file : files) {
    if (file.lines.empty()) {
      continue;
    }
    std::string text = file.header;
    for (const std::string& line : file.lines) {
      text += line;
    }
    Input input = Input::FromBytes(text, "export").value();
    RC_ASSERT(ReadInput(input, records).has_value());
  }
  Progress progress;
  return RunAudit(std::move(records),
                  {.from = TimeOf(kEpoch), .to = TimeOf(kEpoch + kSeconds), .capacity = capacity, .replay = false},
                  progress)
      .value();
}

void AssertClose(const Buckets& got_hours, const Buckets& want, double want_per_hour) {
  for (const Bucket bucket : Buckets::Keys()) {
    RC_LOG() << NameOf(bucket) << ": " << got_hours[bucket] * want_per_hour << " against " << want[bucket] << "\n";
    RC_ASSERT(got_hours[bucket] >= 0);
    RC_ASSERT(std::abs(got_hours[bucket] * want_per_hour - want[bucket]) < 1e-6 * want_per_hour);
  }
}

class LedgerProperty : public testing::Test {
 protected:
  // Set RC_PARAMS to try other seeds or more cases.
  static void SetUpTestSuite() { setenv("RC_PARAMS", "seed=1 max_success=60 noshrink=1", 0); }
};

TEST_F(LedgerProperty, MatchesASecondBySecondReference) {
  EXPECT_TRUE(rc::check([] {
    const reference::Cluster cluster = AnyCluster();
    const Audit audit = AuditOf(ExportsOf(cluster));
    const Ledger& ledger = audit.main().ledger;
    const reference::Ledger want = reference::Account(cluster);
    AssertClose(ledger.total.hours.buckets, want.gpu_seconds, 3600);
    RC_ASSERT(std::abs(ledger.held_back[HoldCause::kPartition] * 3600 - want.held_by_partition) < 1e-3);
    double capacity = 0;
    for (const reference::Node& node : cluster.nodes) {
      capacity += node.gpus * kSeconds / 3600.0;
    }
    RC_ASSERT(std::abs(ledger.total.hours.buckets.Sum() - capacity) < 1e-6);

    Buckets over_time;
    Buckets over_nodes;
    for (const Step& step : ledger.timeline) {
      over_time.Add(step.buckets);
    }
    for (const Group& node : ledger.By(Dimension::kNode)) {
      over_nodes.Add(node.hours.buckets);
    }
    AssertClose(over_time, want.gpu_seconds, 3600);
    AssertClose(over_nodes, want.gpu_seconds, 3600);
  }));
}

TEST_F(LedgerProperty, DoesNotDependOnOrderOrOverlap) {
  EXPECT_TRUE(rc::check([] {
    const std::vector<Export> files = ExportsOf(AnyCluster());
    const Audit first = AuditOf(files);
    const Audit second = AuditOf(Scrambled(files, static_cast<unsigned>(Between(0, 1000))));
    for (const Dimension dimension : {Dimension::kNode, Dimension::kUser}) {
      const std::vector<Group>& want = first.main().ledger.By(dimension);
      const std::vector<Group>& got = second.main().ledger.By(dimension);
      RC_ASSERT(got.size() == want.size());
      for (std::size_t i = 0; i < want.size(); ++i) {
        RC_ASSERT(got[i].name == want[i].name);
        AssertClose(got[i].hours.buckets, want[i].hours.buckets, 1);
      }
    }
  }));
}

TEST_F(LedgerProperty, SumsToAStatedCapacityThatIsTooSmall) {
  EXPECT_TRUE(rc::check([] {
    const reference::Cluster cluster = AnyCluster();
    const int gpus = Between(1, 3);
    const bool pooled = Between(0, 1) == 0;
    const Audit audit = AuditOf(ExportsOf(cluster), pooled ? StatedCapacity{.gpus = 6 * gpus}
                                                           : StatedCapacity{.node_sizes = std::vector(6, gpus)});
    const Account& hours = audit.main().ledger.total.hours;
    RC_ASSERT(std::ranges::min(hours.buckets.values) >= 0);
    RC_ASSERT(std::abs(hours.buckets.Sum() - 6 * gpus * kSeconds / 3600.0) < 1e-6);
    RC_ASSERT(std::abs(hours.allocated() * 3600 - Allocated(reference::Account(cluster).gpu_seconds)) < 1e-3);
  }));
}

}  // namespace
}  // namespace unidle
