#include "platform/posix/system.h"

#include <dlfcn.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <string>

namespace quark::platform::posix {

const int kSendFlags = MSG_NOSIGNAL;
const int kSpawnFlags = 0;
const char* const kOpener = "xdg-open";

int64_t allowed_cores() {
  cpu_set_t allowed;
  const int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                            ? CPU_COUNT(&allowed)
                            : sysconf(_SC_NPROCESSORS_ONLN);
  // With no quota the first word is "max".
  std::ifstream limit("/sys/fs/cgroup/cpu.max");
  int64_t quota = 0;
  int64_t period = 0;
  return limit >> quota >> period ? std::min(cores, (quota + period - 1) / period) : cores;
}

int open_anonymous_file() { return memfd_create("quark", MFD_CLOEXEC); }

bool open_socket_pair(std::array<int, 2>& ends) {
  return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0;
}

char** environment() { return environ; }

timespec modification_time(const struct stat& status) { return status.st_mtim; }

void copy_extended_attributes(const std::filesystem::path& from, const std::filesystem::path& to) {
  constexpr size_t kLongest = 1 << 16;  // The kernel's limit, for the list and for a value.
  std::string names(kLongest, '\0');
  std::string value(kLongest, '\0');
  const ssize_t length = listxattr(from.c_str(), names.data(), names.size());
  for (const char* name = names.data(); name - names.data() < length; name += strlen(name) + 1) {
    const ssize_t size = getxattr(from.c_str(), name, value.data(), value.size());
    if (size >= 0) setxattr(to.c_str(), name, value.data(), size, 0);
  }
}

std::filesystem::path path_of_module_holding(const void* address) {
  Dl_info module{};
  Dl_info program{};
  dladdr(address, &module);
  dladdr(reinterpret_cast<const void*>(getauxval(AT_ENTRY)), &program);
  // For the program itself the loader knows only argv[0], which need not be a path.
  return module.dli_fbase == program.dli_fbase ? "/proc/self/exe" : module.dli_fname;
}

std::optional<MetalLibraries> installed_metal() { return std::nullopt; }

}  // namespace quark::platform::posix
