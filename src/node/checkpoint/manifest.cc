#include "node/checkpoint/manifest.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/escape.h"

namespace unidle::checkpoint {
namespace {

using Object = nlohmann::ordered_json;

constexpr int kSchema = 1;
constexpr const char* kKind = "checkpoint_image";

// Names and arguments may hold any byte, and JSON's strings may not.
struct Writer {
  template <typename T>
  void operator()(const char* key, const T& value) {
    object[key] = Of(value);
  }

  static Object Of(const std::string& text) {
    return RepairUtf8(text) == text ? Object(text) : Object(std::vector<unsigned char>(text.begin(), text.end()));
  }
  static Object Of(Time time) { return time.time_since_epoch().count(); }
  static Object Of(Duration length) { return length.count(); }
  template <typename T>
  static Object Of(const std::vector<T>& items) {
    Object list = Object::array();
    for (const T& item : items) {
      list.push_back(Of(item));
    }
    return list;
  }
  template <typename T>
  static Object Of(const T& value);

  Object object;
};

// Every number in a manifest is whole. The library would cut any other down, or overflow.
template <std::integral T>
T Whole(const Object& from) {
  return std::same_as<T, bool> || from.is_number_integer() ? from.get<T>() : throw std::domain_error("not whole");
}

struct Reader {
  template <typename T>
  void operator()(const char* key, T& value) {
    Take(object.at(key), value);
  }

  static void Take(const Object& from, std::string& text) {
    std::vector<unsigned char> bytes;
    if (from.is_array()) {
      Take(from, bytes);
    }
    text = from.is_array() ? std::string(bytes.begin(), bytes.end()) : from.get<std::string>();
  }
  static void Take(const Object& from, Time& time) { time = Time(Duration(Whole<std::int64_t>(from))); }
  static void Take(const Object& from, Duration& length) { length = Duration(Whole<std::int64_t>(from)); }
  template <typename T>
  static void Take(const Object& from, std::vector<T>& items) {
    for (const Object& item : from.get_ref<const Object::array_t&>()) {
      Take(item, items.emplace_back());
    }
  }
  template <typename T>
  static void Take(const Object& from, T& value);

  const Object& object;
};

template <typename T, typename Wanted>
concept Is = std::same_as<std::remove_const_t<T>, Wanted>;

// The stored names, for both directions.
void Fields(auto& field, Is<Gpu> auto& gpu) {
  field("uuid", gpu.uuid);
  field("name", gpu.name);
}

void Fields(auto& field, Is<Machine> auto& machine) {
  field("architecture", machine.architecture);
  field("kernel", machine.kernel);
  field("criu", machine.criu);
  field("driver", machine.driver);
  field("gpus", machine.gpus);
}

template <std::derived_from<Checksummed> File>
void Fields(auto& field, File& file) {
  field("path", file.path);
  field("bytes", file.bytes);
  field("crc", file.crc);
  if constexpr (Is<File, WrittenFile>) {
    field("modified", file.modified);
    field("appends", file.appends);
    field("is_log", file.is_log);
  }
}

void Fields(auto& field, Is<SharedFile> auto& file) {
  field("names", file.names);
  field("mode", file.mode);
  field("owner", file.owner);
  field("group", file.group);
}

void Fields(auto& field, Is<OuterPipe> auto& pipe) {
  field("inode", pipe.inode);
  field("descriptor", pipe.descriptor);
}

void Fields(auto& field, Is<Manifest> auto& manifest) {
  field("saved_at_ms", manifest.saved_at);
  field("pause_ms", manifest.pause);
  field("command", manifest.command);
  field("workdir", manifest.workdir);
  field("warm", manifest.is_warm);
  field("inputs", manifest.inputs);
  field("own_namespace", manifest.is_kept);
  field("machine", manifest.machine);
  field("root", manifest.root);
  field("ids", manifest.ids);
  field("cuda_pids", manifest.cuda_pids);
  field("shell_job", manifest.is_shell_job);
  field("terminal", manifest.has_terminal);
  field("keeps_connections", manifest.keeps_connections);
  field("pipes", manifest.pipes);
  field("written", manifest.written);
  field("shared", manifest.shared);
  field("socket_folders", manifest.socket_folders);
  field("files", manifest.files);
}

template <typename T>
Object Writer::Of(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else {
    Writer writer;
    Fields(writer, value);
    return std::move(writer.object);
  }
}

template <typename T>
void Reader::Take(const Object& from, T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    value = Whole<T>(from);
  } else {
    Reader reader{from};
    Fields(reader, value);
  }
}

bool IsSound(const Manifest& manifest) {
  const auto is_inside = [](const Checksummed& file) { return !file.path.contains('/') && file.path != ".."; };
  const auto is_standard = [](const OuterPipe& pipe) { return pipe.descriptor >= 0 && pipe.descriptor <= 2; };
  const auto is_id = [](pid_t id) { return id > 0; };
  return manifest.root > 1 && manifest.pause >= Duration() && kAlways.Contains(manifest.saved_at) &&
         std::ranges::all_of(manifest.files, is_inside) && std::ranges::all_of(manifest.pipes, is_standard) &&
         std::ranges::all_of(manifest.ids, is_id) && std::ranges::all_of(manifest.cuda_pids, is_id);
}

}  // namespace

std::uint64_t Manifest::Bytes() const {
  std::uint64_t sum = 0;
  for (const Checksummed& file : files) {
    sum += file.bytes;
  }
  return sum;
}

std::string ManifestText(const Manifest& manifest) {
  Writer writer{{{"schema", kSchema}, {"kind", kKind}}};
  Fields(writer, manifest);
  return writer.object.dump(1) + "\n";
}

Result<Manifest> ParseManifest(std::string_view text) try {
  const Object object = Object::parse(text, [](int depth, Object::parse_event_t, Object&) { return depth < 16; });
  if (object.at("kind") == kKind && Whole<std::int64_t>(object.at("schema")) > kSchema) {
    return UnusableError(fmt::format("a later unidle saved it, in format {}", object.at("schema").dump()));
  }
  Manifest manifest;
  Reader::Take(object, manifest);
  if (object.at("kind") != kKind || !IsSound(manifest)) {
    return InputError("its manifest holds impossible values");
  }
  return manifest;
} catch (const std::domain_error&) {
  return InputError("its manifest holds impossible values");
} catch (const Object::exception& error) {
  return InputError("its manifest cannot be read: " + Shorten(RepairUtf8(error.what()), 120));
}

}  // namespace unidle::checkpoint
