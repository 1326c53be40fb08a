#include "platform/windows/win32.h"

#include <array>

extern "C" LONG NTAPI RtlGetLastNtStatus();

namespace quark::platform::win32 {
namespace {

/// `std::system_category` speaks in the system's code page.
class Category final : public std::error_category {
 public:
  const char* name() const noexcept override { return "win32"; }

  std::string message(int code) const override {
    constexpr DWORD kFlags =
        FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    std::array<wchar_t, 512> buffer{};
    FormatMessageW(kFlags, nullptr, code, 0, buffer.data(), DWORD{buffer.size()}, nullptr);
    std::string text = narrow(buffer.data());
    text.erase(text.find_last_not_of(". \r\n") + 1);
    return text.empty() ? "Windows error " + std::to_string(code) : text;
  }
};

}  // namespace

Handle open(const std::filesystem::path& path, DWORD access, DWORD disposition, DWORD flags) {
  constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  return Handle(CreateFileW(path.c_str(), access, kShareAll, nullptr, disposition, flags, nullptr));
}

std::optional<FileStamp> stamp_of(const Handle& file) {
  BY_HANDLE_FILE_INFORMATION facts{};
  if (!file || !GetFileInformationByHandle(file.get(), &facts)) return std::nullopt;
  const auto join = [](DWORD high, DWORD low) { return uint64_t{high} << 32 | low; };
  const FILETIME time = facts.ftLastWriteTime;
  return FileStamp{.device = facts.dwVolumeSerialNumber,
                   .number = join(facts.nFileIndexHigh, facts.nFileIndexLow),
                   .size = join(facts.nFileSizeHigh, facts.nFileSizeLow),
                   .modified = static_cast<int64_t>(join(time.dwHighDateTime, time.dwLowDateTime))};
}

bool met_deleted_file() {
  // `GetLastError` says only that access is denied.
  constexpr auto kDeletePending = static_cast<LONG>(0xC0000056);
  return RtlGetLastNtStatus() == kDeletePending && GetLastError() == ERROR_ACCESS_DENIED;
}

std::wstring wide(std::string_view utf8) {
  const auto size = static_cast<int>(utf8.size());
  std::wstring text(size, L'\0');
  text.resize(MultiByteToWideChar(CP_UTF8, 0, utf8.data(), size, text.data(), size));
  return text;
}

std::string narrow(std::wstring_view text) {
  const auto size = static_cast<int>(text.size());
  const int room = 3 * size;
  std::string utf8(room, '\0');
  utf8.resize(
      WideCharToMultiByte(CP_UTF8, 0, text.data(), size, utf8.data(), room, nullptr, nullptr));
  return utf8;
}

std::error_code last_error() {
  const DWORD code = GetLastError();
  static const Category category;
  // So that a missing file reads the same whichever call met it.
  if (code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND)
    return std::make_error_code(std::errc::no_such_file_or_directory);
  return {static_cast<int>(code), category};
}

std::filesystem::path path_of(HMODULE module) {
  return text_from([&](wchar_t* to, DWORD size) { return GetModuleFileNameW(module, to, size); });
}

Handle make_job() {
  Handle job(CreateJobObjectW(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
  SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits);
  return job;
}

HANDLE children() {
  static const auto* job =
      new Handle(make_job());  // An interrupt may come while the process exits.
  return job->get();
}

}  // namespace quark::platform::win32
