// The other process in the platform layer's tests. Its first argument says what it does.
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <future>
#include <iostream>
#include <thread>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#include <windows.h>
#else
#include <unistd.h>
#endif

#include "core/utf8.h"
#include "platform/console.h"
#include "platform/files.h"
#include "platform/staging.h"

namespace {

using namespace quark;
using namespace std::chrono_literals;
namespace fs = std::filesystem;

void copy_input(std::ostream& to) {
  std::vector<char> chunk(1 << 16);
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), stdin))
    to.write(chunk.data(), static_cast<std::streamsize>(count));
}

void interrupt_myself() {
#ifdef _WIN32
  GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0);  // No other process is on a child's console.
#else
  kill(getpid(), SIGTERM);
#endif
}

/// Writes files into a staged folder, one of them open all along, and is interrupted.
void be_interrupted(const fs::path& destination) {
  const platform::StagedPath staged(destination);
  fs::create_directory(staged.path());
  const std::ofstream open(staged.path() / "open");
  interrupt_myself();
  for (int i = 0; i < 5'000; ++i) {
    std::ofstream(staged.path() / std::to_string(i)) << i;
    std::this_thread::sleep_for(std::chrono::microseconds(i));
  }
  std::cout << "not interrupted";
}

void stop_gracefully() {
  std::promise<void> stopped;
  const platform::GracefulStop stop([&] { stopped.set_value(); });
  interrupt_myself();
  if (stopped.get_future().wait_for(20s) == std::future_status::ready) std::cout << "stopped";
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words = platform::start_program(argc, argv);
#ifdef _WIN32
  for (FILE* stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
#endif
  const std::string& task = words.at(0);
  if (task == "echo") {
    for (size_t i = 1; i < words.size(); ++i) std::cout << words[i] << '|';
  } else if (task == "copy") {
    copy_input(std::cout);
  } else if (task ==
             "-loglevel") {  // In the place of ffmpeg, whose last argument is file:<output>.
    std::ofstream output(path_from_utf8(words.back().substr(5)), std::ios::binary);
    copy_input(output);
  } else if (task == "quit") {
    std::cerr << "no\n";
    return 7;
  } else if (task == "sleep") {
    std::this_thread::sleep_for(60s);
  } else if (task == "lock") {
    const fs::path waiting = path_from_utf8(words.at(2));
    const platform::FileLock lock(path_from_utf8(words.at(1)),
                                  [&] { platform::write_file(waiting, ""); });
    std::cout << "locked";
  } else if (task == "die") {
    const platform::Claim claim(path_from_utf8(words.at(1)));
    const platform::StagedPath staged(path_from_utf8(words.at(1)));
    std::ofstream(staged.path()) << "unfinished";
    std::_Exit(9);
  } else if (task == "interrupt") {
    be_interrupted(path_from_utf8(words.at(1)));
  } else if (task == "stop") {
    stop_gracefully();
  }
}
