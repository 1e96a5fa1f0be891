#include "store/nodes.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "formats/merge.h"
#include "store/events.h"
#include "store/runs.h"
#include "store/values.h"

namespace unidle::store {
namespace {

struct NodeRow {
  Node node;
  bool watched = false;  // In the latest list of a live scheduler.
  bool changed = false;  // It has had another number of GPUs.
  std::string spec;      // As stored.
};

Out SetsOf(const std::vector<CardSet>& sets, const Names& names) {
  Out out = Out::array();
  for (const CardSet& set : sets) {
    out.push_back(Out::array({names[set.model], set.gpus}));
  }
  return out;
}

std::vector<CardSet> ReadSets(Json json, Names& names) {
  std::vector<CardSet> sets;
  for (const Json set : json.Items()) {
    sets.push_back({names.Intern(set.At(0).String()), WholeOf(set.At(1))});
  }
  return sets;
}

std::string SpecOf(const Node& node, const Names& names) {
  Out partitions = Out::array();
  for (const Name partition : node.partitions) {
    partitions.push_back(names[partition]);
  }
  const NodeState& now = node.now;
  return Dump({{"listed", node.listed},
               {"cloud", node.cloud},
               {"gpu_units", node.gpus},
               {"cards", SetsOf(node.cards, names)},
               {"offers", SetsOf(node.offers, names)},
               {"by_type_only", node.by_type_only},
               {"cpus", OrNull(node.cpus)},
               {"memory_mib", OrNull(node.memory_mib)},
               {"gpu_memory_mib", OrNull(node.gpu_memory_mib)},
               {"device_units", node.device_share},
               {"shard_units", node.shard_share},
               {"mps_units", node.mps_share},
               {"instance_units", node.instance_share},
               {"partitions", std::move(partitions)},
               {"aliases", node.aliases},
               {"down", now.down},
               {"powered_off", now.powered_off},
               {"unhealthy_gpu_units", now.unhealthy_gpus},
               {"used_gpu_units", OrNull(now.used_gpus)},
               {"use_stated", now.use_stated},
               {"used_cpus", now.used_cpus},
               {"used_memory_mib", now.used_memory_mib}});
}

Node ReadSpec(Json spec, Names& names) {
  Node node{.listed = spec["listed"].IsTrue(),
            .cloud = spec["cloud"].IsTrue(),
            .gpus = WholeOf(spec["gpu_units"]),
            .cards = ReadSets(spec["cards"], names),
            .offers = ReadSets(spec["offers"], names),
            .by_type_only = spec["by_type_only"].IsTrue(),
            .cpus = spec["cpus"].Number(),
            .memory_mib = spec["memory_mib"].Number(),
            .gpu_memory_mib = spec["gpu_memory_mib"].Number(),
            .device_share = WholeOf(spec["device_units"]),
            .shard_share = WholeOf(spec["shard_units"]),
            .mps_share = WholeOf(spec["mps_units"]),
            .instance_share = WholeOf(spec["instance_units"]),
            .now = {.down = spec["down"].IsTrue(),
                    .powered_off = spec["powered_off"].IsTrue(),
                    .unhealthy_gpus = WholeOf(spec["unhealthy_gpu_units"]),
                    .use_stated = spec["use_stated"].IsTrue(),
                    .used_cpus = spec["used_cpus"].Number().value_or(0),
                    .used_memory_mib = spec["used_memory_mib"].Number().value_or(0)}};
  if (spec["used_gpu_units"].present()) {
    node.now.used_gpus = WholeOf(spec["used_gpu_units"]);
  }
  for (const Json partition : spec["partitions"].Items()) {
    node.partitions.push_back(names.Intern(partition.String()));
  }
  for (const Json alias : spec["aliases"].Items()) {
    node.aliases.emplace_back(alias.String());
  }
  return node;
}

Result<std::map<Name, NodeRow>> ReadNodes(const Database& database, Names& names) {
  std::map<Name, NodeRow> rows;
  JsonParser parser;
  bool damaged = false;
  UNIDLE_TRY(database.Query("SELECT name, begins, ends, watched, changed, spec FROM nodes", [&](const SqlRow& row) {
    const Json spec = parser.Parse(row.Text(5)).value_or(Json());
    damaged |= !spec.is_object();
    Node node = ReadSpec(spec, names);
    const Name name = node.name = names.Intern(row.Text(0));
    node.lifetime = {TimeAt(row, 1), TimeAt(row, 2)};
    rows[name] = {std::move(node), row.Integer(3) != 0, row.Integer(4) != 0, std::string(row.Text(5))};
  }));
  if (damaged) {
    return Damaged("nodes");
  }
  return rows;
}

// The later description holds, unless it says less.
Node Described(const NodeRow& old, const Node& now, bool is_live) {
  const bool is_worse = !now.listed || (old.watched && !is_live) || (now.gpus == 0 && old.node.gpus > 0);
  const Node& other = is_worse ? now : old.node;
  Node node = is_worse ? old.node : now;
  node.now = now.listed && (is_live || !old.watched) ? now.now : old.node.now;
  node.cloud |= other.cloud;
  node.cpus = node.cpus ? node.cpus : other.cpus;
  node.memory_mib = node.memory_mib ? node.memory_mib : other.memory_mib;
  if (!is_live) {
    node.partitions.insert(node.partitions.end(), other.partitions.begin(), other.partitions.end());
    node.aliases.insert(node.aliases.end(), other.aliases.begin(), other.aliases.end());
  }
  return node;
}

// A node list in a file says nothing of when a node left, so it gives way to what does.
Span Lifetime(const NodeRow& old, Span now, bool is_live) {
  const Span before = old.node.lifetime;
  const bool ended_before = before.to != kDistantFuture;
  if (is_live || old.watched || ended_before == (now.to != kDistantFuture)) {
    return {std::min(before.from, now.from), std::max(before.to, now.to)};
  }
  return ended_before ? before : now;
}

NodeRow Updated(const NodeRow& old, const Node& now, bool is_live, Records& records) {
  NodeRow row{Described(old, now, is_live), is_live || old.watched};
  row.changed = old.changed || (old.node.gpus > 0 && row.node.gpus != old.node.gpus);
  row.node.lifetime = Lifetime(old, now.lifetime, is_live);
  for (const Span away :
       {Span{old.node.lifetime.to, now.lifetime.from}, Span{now.lifetime.to, old.node.lifetime.from}}) {
    if (!away.Within(row.node.lifetime).empty()) {
      row.node.cloud = true;
      records.outages.push_back({.node = now.name, .span = away, .powered_off = true});
    }
  }
  return row;
}

bool IsSlicedAnew(const Node& old, const Node& now) {
  const auto shares = [](const Node& node) {
    return std::tie(node.device_share, node.shard_share, node.mps_share, node.instance_share);
  };
  return old.gpus > 0 && old.gpus == now.gpus && shares(old) != shares(now);
}

Status Write(NodeRow row, const NodeRow* old, const Names& names, Database& database) {
  Node& node = row.node;
  std::ranges::sort(node.partitions, {}, [&](Name name) { return std::string_view(names[name]); });
  node.partitions.erase(std::ranges::unique(node.partitions).begin(), node.partitions.end());
  std::ranges::sort(node.aliases);
  node.aliases.erase(std::ranges::unique(node.aliases).begin(), node.aliases.end());
  const std::string spec = SpecOf(node, names);
  if (old != nullptr && old->spec == spec && old->watched == row.watched && old->node.lifetime == node.lifetime) {
    return {};
  }
  return database.Execute("INSERT OR REPLACE INTO nodes VALUES (?, ?, ?, ?, ?, ?)",
                          {std::string_view(names[node.name]), Sql(node.lifetime.from), Sql(node.lifetime.to),
                           SqlFlag(row.watched), SqlFlag(row.changed), std::string_view(spec)});
}

Status Update(const NodeRow& old, const Node& now, bool is_live, Records& records, Database& database) {
  Names& names = *records.names;
  if (now.lifetime.to != kDistantFuture) {
    UNIDLE_TRY(NotePresence(names[now.name], now.lifetime, database));
  }
  NodeRow row = Updated(old, now, is_live, records);
  if (IsSlicedAnew(old.node, row.node)) {
    UNIDLE_TRY(SizeRunsOn(old.node, names, database));
  }
  return Write(std::move(row), &old, names, database);
}

}  // namespace

Status AddNodes(Records& records, const Reading& reading, const Facts& facts, Database& database) {
  Names& names = *records.names;
  const bool is_live = static_cast<bool>(reading.at);
  std::map<Name, NodeRow> stored = UNIDLE_TRY(ReadNodes(database, names));
  for (Node& node : MergeNodes(std::exchange(records.nodes, {}), names)) {
    // A node whose GPUs are taken away is gone as far as they go.
    if (const auto known = stored.find(node.name);
        is_live && node.gpus == 0 && known != stored.end() && known->second.node.gpus > 0) {
      continue;
    }
    const auto old = stored.extract(node.name);
    // Slurm does not say when a node came, but it was not in the list before this one.
    if (is_live && facts.asked_at && node.lifetime.from == kDistantPast && (!old || !old.mapped().watched)) {
      node.lifetime.from = *facts.asked_at;
    }
    UNIDLE_TRY(old ? Update(old.mapped(), node, is_live, records, database)
                   : Write({std::move(node), is_live}, nullptr, names, database));
  }
  for (const auto& [name, gone] : stored) {
    if (is_live && gone.node.lifetime.to == kDistantFuture) {
      NodeRow row = gone;
      row.watched = false;
      row.node.lifetime.to = (gone.watched ? facts.asked_at : facts.first_asked_at).value_or(*reading.at);
      UNIDLE_TRY(Write(std::move(row), &gone, names, database));
    }
  }
  return {};
}

Status LoadNodes(const Database& database, Records& records) {
  for (auto& [name, row] : UNIDLE_TRY(ReadNodes(database, *records.names))) {
    if (row.changed) {
      records.notes.Warn("node_changed", "some nodes have had another number of GPUs, and count with their latest",
                         (*records.names)[name]);
    }
    records.nodes.push_back(std::move(row.node));
  }
  return {};
}

}  // namespace unidle::store
