// A read-only FUSE view of a folder that answers each request after a delay, as a file server would. Requests wait side
// by side, without limit on bandwidth. Closing a file is free, and names and attributes are cached for a minute.
//
// Usage: slow_storage FOLDER MOUNT_POINT MICROSECONDS

#define FUSE_USE_VERSION 312

#include <dirent.h>
#include <fcntl.h>
#include <fuse.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>

namespace {

struct Server {
  std::string folder;
  useconds_t delay = 0;
};

// Waits, and returns the path in the real folder.
std::string Request(const char* path) {
  const auto* server = static_cast<const Server*>(fuse_get_context()->private_data);
  usleep(server->delay);
  return server->folder + path;
}

void* Start(fuse_conn_info* connection, fuse_config* config) {
  connection->max_background = 256;
  connection->congestion_threshold = 256;
  config->entry_timeout = 60;
  config->attr_timeout = 60;
  return fuse_get_context()->private_data;
}

int Attributes(const char* path, struct stat* status, fuse_file_info* /*file*/) {
  return lstat(Request(path).c_str(), status) == 0 ? 0 : -errno;
}

int List(const char* path, void* out, fuse_fill_dir_t add, off_t /*offset*/, fuse_file_info* /*file*/,
         fuse_readdir_flags /*flags*/) {
  DIR* folder = opendir(Request(path).c_str());
  if (folder == nullptr) {
    return -errno;
  }
  while (const dirent* item = readdir(folder)) {
    const struct stat kind{.st_mode = static_cast<mode_t>(DTTOIF(item->d_type))};
    add(out, item->d_name, &kind, 0, fuse_fill_dir_flags{});
  }
  closedir(folder);
  return 0;
}

int Open(const char* path, fuse_file_info* file) {
  const int descriptor = open(Request(path).c_str(), O_RDONLY);
  file->fh = static_cast<std::uint64_t>(descriptor);
  return descriptor < 0 ? -errno : 0;
}

int Read(const char* path, char* into, std::size_t size, off_t offset, fuse_file_info* file) {
  Request(path);
  const ssize_t count = pread(static_cast<int>(file->fh), into, size, offset);
  return count < 0 ? -errno : static_cast<int>(count);
}

int Close(const char* /*path*/, fuse_file_info* file) { return close(static_cast<int>(file->fh)); }

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    return 2;
  }
  Server server{argv[1], static_cast<useconds_t>(std::atoi(argv[3]))};
  const fuse_operations operations{
      .getattr = Attributes, .open = Open, .read = Read, .release = Close, .readdir = List, .init = Start};
  std::string options = "-oro,max_threads=256,max_idle_threads=256";
  std::string foreground = "-f";
  char* words[] = {argv[0], argv[2], foreground.data(), options.data()};
  return fuse_main(4, words, &operations, &server);
}
