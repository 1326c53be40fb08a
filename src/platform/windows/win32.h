// What the rest of this folder shares.
#pragma once

#include <windows.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "platform/files.h"

namespace quark::platform::win32 {

/// Owns a handle. Both of the values that Windows gives for a failure stand for none.
class Handle {
 public:
  explicit Handle(HANDLE handle = nullptr)
      : handle_(handle == INVALID_HANDLE_VALUE ? nullptr : handle) {}
  Handle(Handle&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Handle() {
    if (handle_ != nullptr) CloseHandle(handle_);
  }

  explicit operator bool() const { return handle_ != nullptr; }
  HANDLE get() const { return handle_; }

 private:
  HANDLE handle_;
};

/// Opens a file or folder, and leaves others free to read, write, rename and delete it.
Handle open(const std::filesystem::path& path, DWORD access, DWORD disposition = OPEN_EXISTING,
            DWORD flags = FILE_FLAG_BACKUP_SEMANTICS);

std::optional<FileStamp> stamp_of(const Handle& file);
/// Whether the last call failed on a file that is deleted, but still open somewhere.
bool met_deleted_file();

std::wstring wide(std::string_view utf8);
std::string narrow(std::wstring_view text);

/// `GetLastError`, with a message of one line in UTF-8.
std::error_code last_error();

/// The text from a function that fills a buffer and returns the length, or at least the buffer's
/// size if that is too small. Empty if it fails.
template <class Fill>
std::wstring text_from(const Fill& fill) {
  for (std::wstring text(MAX_PATH, L'\0');; text.resize(2 * text.size())) {
    const DWORD length = fill(text.data(), static_cast<DWORD>(text.size()));
    if (length < text.size()) return text.substr(0, length);
  }
}

/// Null is the program.
std::filesystem::path path_of(HMODULE module);

/// A job whose processes end when it is closed.
Handle make_job();
/// The job of all that this process has started.
HANDLE children();

}  // namespace quark::platform::win32
