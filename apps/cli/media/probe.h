// What ffprobe finds in a file.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "platform/process.h"

namespace quark::cli {

/// One coded picture. Times are in seconds, on the file's own clock.
struct Packet {
  double shown_at = 0;
  double decoded_at = 0;
  bool is_key = false;
  bool is_hidden = false;  // An edit has cut it off.
  bool has_time = false;   // If not, its times come from counting.
};

/// A file's main stream of pictures. Failures are `InputError`s that name the file.
class PictureStream {
 public:
  explicit PictureStream(std::filesystem::path file);

  /// In the order of decoding: from a key frame at least `seconds` before the last picture, or else
  /// all. There is at least one that is not hidden.
  std::vector<Packet> last_packets(double seconds) const;

  /// Runs ffmpeg on the stream, with options for its input and its output. Returns that output.
  std::string decode(const std::vector<std::string>& before,
                     const std::vector<std::string>& after) const;

  const std::filesystem::path& file() const { return file_; }
  bool has_several_pictures() const { return has_several_pictures_; }
  bool is_interlaced() const { return is_interlaced_; }
  /// In ffmpeg's words, as "smpte2084" and "bt2020".
  const std::string& transfer() const { return transfer_; }
  const std::string& primaries() const { return primaries_; }

 private:
  platform::Process::Result run(const char* program, const std::vector<std::string>& before,
                                const std::vector<std::string>& after) const;
  std::string output_of(platform::Process::Result result) const;
  std::vector<Packet> packets_in(const std::string& listing) const;

  std::filesystem::path file_;
  std::vector<std::string> opening_options_;
  std::string index_;
  double time_base_ = 0;
  double claimed_end_ = 0;
  bool has_several_pictures_ = false;
  bool is_interlaced_ = false;
  std::string transfer_;
  std::string primaries_;
};

bool ffmpeg_has_filter(const std::string& name);

/// When the last picture appears.
double last_time(const std::vector<Packet>& packets);

}  // namespace quark::cli
