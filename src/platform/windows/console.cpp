#include "platform/console.h"

#include "platform/environment.h"
#include "platform/library.h"
#include "platform/staging.h"
#include "platform/stop_request.h"
#include "platform/windows/win32.h"
// These need <windows.h>.
#include <objbase.h>
#include <shellapi.h>
#include <timeapi.h>
#include <winternl.h>

#include <cstdio>
#include <thread>
#include <utility>

namespace quark::platform {
namespace {

/// Windows calls it on a thread of its own.
BOOL WINAPI on_interrupt(DWORD event) {
  const bool may_go_on = event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
  if (may_go_on && stop_gracefully()) return TRUE;
  abandon_staged_paths();
  // `ExitProcess` would run destructors under threads that are still working.
  TerminateProcess(GetCurrentProcess(), STATUS_CONTROL_C_EXIT);
  return TRUE;
}

/// Lifts the limit of 260 characters. The manifest does so only where an administrator has allowed
/// it, and what it then does is to set this bit.
void allow_long_paths() {
  constexpr BYTE kIsLongPathAware = 0x80;
  std::string why;
  const std::optional<Library> system = Library::open("ntdll.dll", why);
  if (!system || system->symbol("RtlAreLongPathsEnabled") == nullptr) return;
  const auto current_peb = reinterpret_cast<PEB* (*)()>(system->symbol("RtlGetCurrentPeb"));
  if (current_peb != nullptr) current_peb()->Reserved2[0] |= kIsLongPathAware;
}

}  // namespace

std::optional<int> terminal_width() {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (!GetConsoleScreenBufferInfo(GetStdHandle(STD_ERROR_HANDLE), &screen)) return std::nullopt;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

bool write_text(std::FILE* stream, std::string_view text) {
  // The C runtime would hand a console the bytes in the system's code page.
  const HANDLE handle = GetStdHandle(stream == stdout ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE);
  if (DWORD unused = 0; GetConsoleMode(handle, &unused)) {
    const std::wstring wide = win32::wide(text);
    return WriteConsoleW(handle, wide.data(), static_cast<DWORD>(wide.size()), &unused, nullptr) !=
           0;
  }
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

std::vector<std::string> start_program(int /*argc*/, char** /*argv*/) {
  SetConsoleCtrlHandler(on_interrupt, TRUE);
  allow_long_paths();
  timeBeginPeriod(1);  // Sleeps would otherwise end on ticks of 16 ms, a whole frame.

  // Those that `main` gets have lost what the system's code page lacks.
  int count = 0;
  wchar_t** words = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> arguments;
  for (int i = 1; i < count; ++i) arguments.push_back(win32::narrow(words[i]));
  LocalFree(words);
  return arguments;
}

void open_in_browser(const std::string& address, std::function<void()> on_failure) {
  std::thread([page = win32::wide(address), on_failure = std::move(on_failure)] {
    const std::wstring browser = win32::wide(environment_variable("BROWSER").value_or(""));
    SHELLEXECUTEINFOW request{.cbSize = sizeof(SHELLEXECUTEINFOW),
                              .fMask = SEE_MASK_NOASYNC | SEE_MASK_FLAG_NO_UI,
                              .lpFile = (browser.empty() ? page : browser).c_str(),
                              .lpParameters = browser.empty() ? nullptr : page.c_str(),
                              .nShow = SW_SHOWNORMAL};
    const HRESULT com = CoInitializeEx(nullptr, COINIT_APARTMENTTHREADED | COINIT_DISABLE_OLE1DDE);
    if (!ShellExecuteExW(&request)) on_failure();
    if (SUCCEEDED(com)) CoUninitialize();
  }).detach();
}

}  // namespace quark::platform
