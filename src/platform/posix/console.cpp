#include "platform/console.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>
#include <utility>

#include "platform/environment.h"
#include "platform/posix/system.h"
#include "platform/process.h"
#include "platform/staging.h"
#include "platform/stop_request.h"
#include "quark/core/error.h"

namespace quark::platform {
namespace {

/// As under nohup, or in a script's background job.
bool is_ignored(int signal) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

/// Or else the next file to be opened would get the stream's number, and its messages.
void fill_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

/// Each job of a batch keeps several open, and a Mac allows 256 unless it is asked.
void allow_many_files() {
  constexpr rlim_t kMostOnAMac = 10240;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= kMostOnAMac) return;
  limit.rlim_cur = std::min(limit.rlim_max, kMostOnAMac);
  setrlimit(RLIMIT_NOFILE, &limit);
}

void clean_up_on_interrupt() {
  // A handler may not remove folders, so the signals are blocked and one thread waits for them.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (!is_ignored(signal)) sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals] {
    int signal = 0;
    do {
      sigwait(&signals, &signal);
    } while (stop_gracefully());
    abandon_staged_paths();
    // Dying of the signal tells a calling shell to stop its loop too.
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    std::raise(signal);
    std::_Exit(128 + signal);
  }).detach();
}

}  // namespace

std::optional<int> terminal_width() {
  if (environment_variable("TERM") == "dumb") return std::nullopt;
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

bool write_text(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

std::vector<std::string> start_program(int argc, char** argv) {
  fill_closed_streams();
  // A file size limit and a pipe that nobody reads become write errors like any other.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  // If the parent ignored it, a child's failure would go unseen.
  std::signal(SIGCHLD, SIG_DFL);
  allow_many_files();
  clean_up_on_interrupt();
  return {argv + std::min(argc, 1), argv + argc};
}

void open_in_browser(const std::string& address, std::function<void()> on_failure) {
  // The opener may be the browser itself, and run for longer than we do.
  std::thread([address, on_failure = std::move(on_failure)] {
    try {
      const std::string opener = environment_variable("BROWSER").value_or(posix::kOpener);
      if (Process({opener, address}).wait().status != 0) on_failure();
    } catch (const Error&) {
      on_failure();
    }
  }).detach();
}

}  // namespace quark::platform
