#include "platform/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>

#include "platform/files.h"
#include "platform/posix/system.h"
#include "platform/process.h"
#include "quark/core/error.h"

namespace quark::platform {
namespace {

/// As under nohup, or in a script's background job.
bool is_ignored(int signal) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

struct StopHandler {
  std::mutex mutex;
  std::function<void()> stop;
};

// Never destroyed, since an interrupt may come while the process exits.
StopHandler& stop_handler() {
  static auto* handler = new StopHandler;
  return *handler;
}

void set_stop_handler(std::function<void()> stop) {
  const std::scoped_lock lock(stop_handler().mutex);
  stop_handler().stop = std::move(stop);
}

bool stop_gracefully() {
  const std::scoped_lock lock(stop_handler().mutex);
  const std::function<void()> stop = std::exchange(stop_handler().stop, nullptr);
  if (stop) stop();
  return stop != nullptr;
}

}  // namespace

std::optional<int> terminal_width() {
  const char* kind = std::getenv("TERM");
  if (kind != nullptr && std::string_view(kind) == "dumb") return std::nullopt;
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

void clean_up_on_interrupt() {
  // Passing a file size limit becomes a write error like any other.
  std::signal(SIGXFSZ, SIG_IGN);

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

GracefulStop::GracefulStop(std::function<void()> stop) { set_stop_handler(std::move(stop)); }

GracefulStop::~GracefulStop() { set_stop_handler(nullptr); }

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
