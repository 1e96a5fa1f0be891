#include <fcntl.h>

#include <csignal>
#include <span>

#include "base/escape.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "node/stage/rclone_listing.h"
#include "node/stage/source.h"

namespace unidle::node::stage {
namespace {

// A batch is what one call of rclone fetches, and so what a kill can cost.
constexpr std::size_t kBatchFiles = 5000;
constexpr std::int64_t kBatchBytes = std::int64_t{8} << 30U;

Result<std::string> Rclone(std::vector<std::string> arguments, std::string input = {}) {
  arguments.insert(arguments.begin(), "rclone");
  // rclone has its own time limits for a silent server. A filter or a dry run from the environment would make part of
  // a set look like all of it.
  const Command command{.arguments = std::move(arguments),
                        .drop_prefixes = {"RCLONE_PROGRESS", "RCLONE_DRY_RUN", "RCLONE_INCLUDE", "RCLONE_EXCLUDE",
                                          "RCLONE_FILTER", "RCLONE_FILES_FROM", "RCLONE_MIN_SIZE", "RCLONE_MAX_SIZE",
                                          "RCLONE_MIN_AGE", "RCLONE_MAX_AGE", "RCLONE_MAX_DEPTH"},
                        .timeout = std::chrono::days{30},
                        .input = std::move(input)};
  // If SIGCHLD is ignored, there is no exit status.
  const sighandler_t inherited = std::signal(SIGCHLD, SIG_DFL);
  const Result<File> output = Capture(command);
  std::signal(SIGCHLD, inherited);
  if (!output) {
    return std::unexpected(output.error());
  }
  std::string text(output->Size(), '\0');
  constexpr std::size_t kStep = std::size_t{1} << 30U;
  for (std::size_t at = 0; at < text.size(); at += kStep) {
    UNIDLE_TRY(output->ReadAt(at, std::span(text).subspan(at, std::min(kStep, text.size() - at))));
  }
  return text;
}

// The server's own time comes with a listing, where the uploader's takes a request for each object.
Result<std::string> ListJson(const std::string& remote, const char* how) {
  return Rclone({"lsjson", how, "--no-mimetype", "--use-server-modtime", "--", remote});
}

class RcloneSource : public Source {
 public:
  RcloneSource(Traits traits, std::vector<std::string> excluded)
      : Source(std::move(traits)), excluded_(std::move(excluded)) {}

  Result<Listing> List(const Crew& /*crew*/, std::atomic<std::int64_t>& seen, Notes& /*notes*/) const override {
    Listing listing = UNIDLE_TRY(Objects());
    seen += std::ssize(listing);
    return listing;
  }

  [[nodiscard]] Result<std::string> Fetch(const std::vector<Piece>& pieces, const Crew& crew,
                                          const Delivery& delivery) const override {
    std::string odd;
    for (std::size_t from = 0, to = 0; from < pieces.size(); from = to) {
      for (std::int64_t bytes = 0;
           to < pieces.size() && to - from < kBatchFiles && (bytes < kBatchBytes || to - from < crew.threads); ++to) {
        bytes += pieces[to].length;
      }
      const std::string missed = UNIDLE_TRY(FetchBatch(std::span(pieces).subspan(from, to - from), crew, delivery));
      odd = odd.empty() ? missed : odd;
      if (crew.tick) {
        crew.tick();
      }
    }
    if (pieces.empty() || !odd.empty()) {
      return odd;
    }
    const Listing now = UNIDLE_TRY(Objects());
    const auto changed = std::ranges::find_if(pieces, [&](const Piece& piece) { return !Contains(now, *piece.entry); });
    return changed == pieces.end() ? "" : changed->entry->path;
  }

 private:
  [[nodiscard]] Result<Listing> Objects() const {
    return ParseRcloneListing(UNIDLE_TRY(ListJson(traits().identity, "--recursive")), excluded_);
  }

  // rclone outlives us if we alone are killed, so it writes in a folder of its own that no later call reads.
  [[nodiscard]] Result<std::string> FetchBatch(std::span<const Piece> pieces, const Crew& crew,
                                               const Delivery& delivery) const {
    const TemporaryFolder incoming = UNIDLE_TRY(TemporaryFolder::Create(delivery.scratch));
    const std::string threads = std::to_string(crew.threads);
    std::vector<std::string> arguments = {"copy", "--no-check-dest", "--transfers", threads, "--checkers", threads};
    std::string names;
    if (!traits().is_file) {
      arguments.insert(arguments.end(), {"--no-traverse", "--files-from-raw", "-"});
      for (const Piece& piece : pieces) {
        names += piece.entry->path + "\n";
      }
    }
    // With this encoding a file gets the name that the listing shows.
    arguments.insert(arguments.end(),
                     {"--", traits().identity, ":local,encoding='Slash,Ctl,Del,Dot':" + incoming.path().string()});
    UNIDLE_TRY(Rclone(std::move(arguments), std::move(names)));
    std::string odd;
    for (const Piece& piece : pieces) {
      const Path from = incoming.path() / piece.entry->path;
      const Path to = delivery.folder / piece.entry->path;
      const File file(open(from.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
      if (!file.is_open() || std::cmp_not_equal(file.Size(), piece.length)) {
        odd = piece.entry->path;
      } else if (rename(from.c_str(), to.c_str()) != 0) {
        return Failure("write", to);
      } else {
        UNIDLE_TRY(delivery.done(piece, file));
      }
    }
    return odd;
  }

  std::vector<std::string> excluded_;
};

}  // namespace

Result<std::unique_ptr<Source>> OpenRcloneSource(const std::string& remote, const std::vector<std::string>& excluded) {
  std::string identity = remote;
  while (identity.ends_with('/') && !identity.ends_with(":/")) {
    identity.pop_back();
  }
  const std::string text = UNIDLE_TRY(ListJson(identity, "--stat"));
  JsonParser parser;
  const Result<Json> item = parser.Parse(text);
  if (!item || !item->is_object()) {
    return ExternalError("rclone lsjson printed " + Quoted(text));
  }
  const bool is_file = !(*item)["IsDir"].IsTrue();
  std::string name = is_file ? (*item)["Name"].Text() : identity.substr(identity.find_last_of(":/") + 1);
  return std::make_unique<RcloneSource>(Source::Traits{identity, std::move(name), is_file, false},
                                        is_file ? std::vector<std::string>() : excluded);
}

}  // namespace unidle::node::stage
