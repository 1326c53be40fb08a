#include "platform/file_system.h"

#include <fcntl.h>
#include <io.h>

#include <cstdint>
#include <cstdlib>
#include <memory>

#include "platform/windows/win32.h"

namespace quark::platform {
namespace {

namespace fs = std::filesystem;

/// Virus scanners and indexers hold each new file for a moment.
template <class Attempt>
std::error_code with_patience(const Attempt& attempt) {
  constexpr DWORD kLongestPauseMs = 512;
  for (DWORD pause = 1;; pause *= 2) {
    if (attempt()) return {};
    const DWORD code = GetLastError();
    const bool may_pass = code == ERROR_SHARING_VIOLATION || code == ERROR_ACCESS_DENIED;
    if (!may_pass || pause > kLongestPauseMs) return win32::last_error();
    Sleep(pause);
  }
}

/// Not every standard library can take a path with this prefix apart.
std::wstring without_prefix(const std::wstring& path) {
  if (path.starts_with(LR"(\\?\UNC\)")) return L"\\" + path.substr(7);
  return path.starts_with(LR"(\\?\)") && path.find(L':') == 5 ? path.substr(4) : path;
}

}  // namespace

fs::path resolve(const fs::path& path, std::error_code& error) {
  const std::wstring absolute = win32::text_from(
      [&](wchar_t* to, DWORD size) { return GetFullPathNameW(path.c_str(), size, to, nullptr); });
  error = absolute.empty() ? win32::last_error() : std::error_code();
  const win32::Handle file = win32::open(absolute, 0);
  const std::wstring followed = win32::text_from([&](wchar_t* to, DWORD size) {
    return file ? GetFinalPathNameByHandleW(file.get(), to, size, 0) : 0;
  });
  const fs::path resolved = without_prefix(followed.empty() ? absolute : followed);
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

// Given a long path, mingw's `directory_iterator` lists another folder.
std::vector<fs::path> list_folder(const fs::path& folder, std::error_code& error) {
  std::vector<fs::path> entries;
  WIN32_FIND_DATAW found{};
  const HANDLE search = FindFirstFileW((folder / "*").c_str(), &found);
  error = search == INVALID_HANDLE_VALUE ? win32::last_error() : std::error_code();
  if (error) return entries;
  const std::unique_ptr<void, decltype(&FindClose)> closing(search, FindClose);
  do {
    const std::wstring_view name = found.cFileName;
    if (name != L"." && name != L"..") entries.push_back(folder / name);
  } while (FindNextFileW(search, &found));
  return entries;
}

std::error_code replace(const fs::path& from, const fs::path& to) {
  return with_patience(
      [&] { return MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING) != 0; });
}

std::error_code obstacle_to_replacing(const fs::path& file) {
  if ((GetFileAttributesW(file.c_str()) & FILE_ATTRIBUTE_READONLY) != 0)
    return std::make_error_code(std::errc::permission_denied);
  return with_patience([&] { return bool(win32::open(file, DELETE)); });
}

bool make_stand_in(const fs::path& fresh, const fs::path& old) {
  BY_HANDLE_FILE_INFORMATION facts{};
  if (!GetFileInformationByHandle(win32::open(old, FILE_READ_ATTRIBUTES).get(), &facts))
    return true;
  if (facts.nNumberOfLinks > 1) return false;
  DWORD size = 0;
  GetFileSecurityW(old.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::vector<std::byte> access(size);
  if (GetFileSecurityW(old.c_str(), DACL_SECURITY_INFORMATION, access.data(), size, &size))
    SetFileSecurityW(fresh.c_str(), DACL_SECURITY_INFORMATION, access.data());
  SetFileAttributesW(fresh.c_str(), facts.dwFileAttributes | FILE_ATTRIBUTE_ARCHIVE);
  return true;
}

void flush_to_disk(const fs::path& file) {
  FlushFileBuffers(win32::open(file, GENERIC_WRITE).get());
}

void release_open_files() {
  TerminateJobObject(win32::children(), 1);

  // The C runtime's files cannot be deleted while open. Closing one would fail the thread that is
  // writing it, so each descriptor is pointed at nothing instead.
  constexpr int kMostDescriptors = 2048;
  _set_invalid_parameter_handler(
      [](const wchar_t*, const wchar_t*, const wchar_t*, unsigned, uintptr_t) {});
  const int nothing = _open("NUL", _O_RDWR);
  for (int descriptor = 3; descriptor < kMostDescriptors; ++descriptor) {
    const intptr_t handle = _get_osfhandle(descriptor);
    if (handle > 0 && GetFileType(reinterpret_cast<HANDLE>(handle)) == FILE_TYPE_DISK)
      _dup2(nothing, descriptor);
  }
}

}  // namespace quark::platform
