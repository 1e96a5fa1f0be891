// bin/unidle of a bundle. It starts libexec/unidle on the newer of the host's glibc and the bundle's, since the host's
// libraries for GPUs, users and names are loaded too, and may need all of the host's.
//
// It is linked statically, so that it runs anywhere. It is no shell script, because a shell drops some variables and
// adds others, and unidle's environment is that of the jobs that it runs.

#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace {

#if defined(__aarch64__)
constexpr const char* kHostLoader = "/lib/ld-linux-aarch64.so.1";
#else
constexpr const char* kHostLoader = "/lib64/ld-linux-x86-64.so.2";
#endif
constexpr int kCannotRun = 127;

// Empty if it cannot be read.
std::string Content(const std::string& path) {
  std::string content;
  if (std::FILE* file = std::fopen(path.c_str(), "rb")) {
    std::array<char, 1U << 16U> piece{};
    while (std::feof(file) == 0 && std::ferror(file) == 0) {
      content.append(piece.data(), std::fread(piece.data(), 1, piece.size(), file));
    }
    std::fclose(file);
  }
  return content;
}

// The N of glibc 2.N, from what its loader would print for --version. 0 before 2.33, whose loaders have no such flag.
long GlibcRelease(const std::string& loader) {
  const std::string_view mark = " release version 2.";
  const std::string content = Content(loader);
  const std::size_t at = content.find(mark);
  return at == std::string::npos ? 0 : std::strtol(content.c_str() + at + mark.size(), nullptr, 10);
}

// The words that run a program on the bundle's glibc. The loader's file is called unidle, which is what ps will show.
std::vector<std::string> OwnLoader() {
  // This adds glibc-hwcaps/own below the program's RPATH, and leaves LD_LIBRARY_PATH as it is.
  std::vector<std::string> words{"unidle", "--glibc-hwcaps-prepend", "own"};
  // Debian's loader knows /usr/lib64 only through the host's cache.
  if (access("/usr/lib64/libnvidia-ml.so.1", R_OK) == 0 && !Content("/etc/ld.so.cache").contains("libnvidia-ml.so.1")) {
    const char* path = std::getenv("LD_LIBRARY_PATH");
    words.emplace_back("--library-path");
    words.push_back(path == nullptr || *path == '\0' ? "/usr/lib64" : std::string(path) + ":/usr/lib64");
  }
  return words;
}

int Fail(const std::string& what) {
  std::perror(("unidle: " + what).c_str());
  return kCannotRun;
}

}  // namespace

int main(int argc, char** argv) {
  std::array<char, PATH_MAX> self{};
  if (readlink("/proc/self/exe", self.data(), self.size() - 1) <= 0) {
    return Fail("cannot find its own files through /proc/self/exe");
  }
  std::string root = self.data();
  root.resize(root.rfind('/', root.rfind('/') - 1));
  const std::string program = root + "/libexec/unidle";
  const std::string loader = root + "/lib/unidle/unidle";
  if (access(program.c_str(), X_OK) != 0 || access(loader.c_str(), X_OK) != 0) {
    return Fail("link to bin/unidle rather than copy it, as it needs " + program + " and " + loader);
  }
  if (GlibcRelease(kHostLoader) >= GlibcRelease(loader)) {
    execv(program.c_str(), argv);
    return Fail(program);
  }
  std::vector<std::string> words = OwnLoader();
  words.push_back(program);
  std::vector<char*> arguments;
  arguments.reserve(words.size() + static_cast<std::size_t>(argc));
  for (std::string& word : words) {
    arguments.push_back(word.data());
  }
  arguments.insert(arguments.end(), argv + 1, argv + argc + 1);
  execv(loader.c_str(), arguments.data());
  return Fail(loader);
}
