#include "media/probe.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string.hpp>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <sstream>
#include <utility>

#include "core/check.h"
#include "core/utf8.h"
#include "io/image.h"

namespace quark::cli {
namespace {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

/// ffmpeg draws text files as video, and follows playlists to other files.
constexpr auto kNotPictures =
    std::to_array<std::string_view>({"tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash"});

std::optional<double> number_in(const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  return end != text.c_str() && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

double fraction_in(const std::string& text) {
  return number_in(text).value_or(0) /
         std::max(1.0, number_in(text.substr(text.find('/') + 1)).value_or(1));
}

/// Where a stream or a container says that it ends.
std::optional<double> end_of(const Json& fields) {
  const std::optional<double> duration = number_in(fields.value("duration", ""));
  if (!duration) return std::nullopt;
  return number_in(fields.value("start_time", "")).value_or(0) + *duration;
}

/// The largest of those that are marked to be played, since another may be a thumbnail.
const Json& main_stream(const Json& streams) {
  return *std::ranges::max_element(streams, {}, [](const Json& stream) {
    return std::pair(stream.value("/disposition/default"_json_pointer, 0),
                     stream.value<int64_t>("width", 0) * stream.value<int64_t>("height", 0));
  });
}

}  // namespace

PictureStream::PictureStream(std::filesystem::path file) : file_(std::move(file)) {
  const std::string name = to_utf8(file_);
  for (const char* program : {"ffmpeg", "ffprobe"}) {
    require(platform::find_program(program).has_value(),
            "cannot read {}: it is not a PNG, JPEG or WebP file, and {} is not in PATH", name,
            program);
  }
  const char* const entries =
      "packet=size:format=format_name,start_time,duration:stream_disposition=default,dependent:"
      "stream=index,width,height,time_base,start_time,duration,field_order,color_transfer,"
      "color_primaries";
  // Capital V leaves out cover art.
  Words question = {"-select_streams", "V",    "-of",           "json",
                    "-read_intervals", "%+#2", "-show_entries", entries};
  platform::Process::Result answer = run("ffprobe", {}, question);
  // In a picture's name, ffmpeg takes %d for the numbers of a sequence.
  if (name.find('%') != std::string::npos &&
      (answer.output + answer.errors).find("image2") != std::string::npos) {
    opening_options_ = {"-f", "image2", "-pattern_type", "none"};
    answer = run("ffprobe", {}, question);
  }
  Json facts = Json::parse(output_of(std::move(answer)), nullptr, /*allow_exceptions=*/false);
  require(facts.contains("format") && !facts["streams"].empty() &&
              std::ranges::count(kNotPictures, facts["format"].value("format_name", "")) == 0,
          "cannot read {}: it is not a picture or a video", name);

  const Json stream = main_stream(facts["streams"]);
  index_ = std::to_string(stream.value("index", 0));
  if (facts["streams"].size() > 1) {
    question[1] = index_;
    facts =
        Json::parse(output_of(run("ffprobe", {}, question)), nullptr, /*allow_exceptions=*/false);
  }
  const auto width = stream.value<int64_t>("width", 0);
  const auto height = stream.value<int64_t>("height", 0);
  require(width * height <= io::kMaxImagePixels,
          "cannot read {}: it is {} x {} pixels, and the limit is {} million: scale it down", name,
          width, height, io::kMaxImagePixels / 1'000'000);
  require(stream.value("/disposition/dependent"_json_pointer, 0) == 0,
          "cannot read {}: it is stored in tiles: convert it to PNG, JPEG or WebP", name);
  time_base_ = fraction_in(stream.value("time_base", ""));
  claimed_end_ = end_of(stream).value_or(end_of(facts["format"]).value_or(0));
  has_several_pictures_ = facts["packets"].size() > 1;
  is_interlaced_ = stream.value("field_order", "").size() == 2;  // As "tt" or "bt".
  transfer_ = stream.value("color_transfer", "");
  primaries_ = stream.value("color_primaries", "");
}

std::vector<Packet> PictureStream::last_packets(double seconds) const {
  constexpr double kLongestUsualGop = 15;
  const Words question = {"-select_streams", index_,          "-of",
                          "csv=p=0",         "-show_entries", "packet=pts,dts,duration,flags"};
  const auto is_shown = [](const Packet& packet) { return !packet.is_hidden; };
  // The container's claim may be absent, or be the sound's. If right, it saves reading the rest.
  if (const double start = claimed_end_ - seconds - kLongestUsualGop; start > 0) {
    std::vector<Packet> packets = packets_in(
        run("ffprobe", {"-read_intervals", fmt::format("{:.3f}%", start)}, question).output);
    const auto key = std::ranges::find_if(packets, &Packet::is_key);
    if (key != packets.end() && key->has_time && std::ranges::any_of(packets, is_shown) &&
        key->shown_at <= last_time(packets) - seconds) {
      return packets;
    }
  }
  std::vector<Packet> packets = packets_in(output_of(run("ffprobe", {}, question)));
  require(std::ranges::any_of(packets, is_shown), "cannot read {}: it holds no picture",
          to_utf8(file_));
  return packets;
}

std::vector<Packet> PictureStream::packets_in(const std::string& listing) const {
  std::vector<Packet> packets;
  double counted = 0;
  double latest = std::numeric_limits<double>::lowest();
  std::istringstream lines(listing);
  Words fields;
  for (std::string line; std::getline(lines, line);) {
    boost::split(fields, line, [](char c) { return c == ','; });
    if (fields.size() < 4) continue;
    const std::optional<double> pts = number_in(fields[0]);
    const std::optional<double> dts = number_in(fields[1]);
    const double shown = pts.value_or(dts.value_or(counted));
    packets.push_back({.shown_at = shown * time_base_,
                       .decoded_at = dts.value_or(shown) * time_base_,
                       .is_key = fields[3].starts_with('K'),
                       .is_hidden = fields[3].find('D') != std::string::npos,
                       .has_time = pts || dts});
    require((latest - dts.value_or(latest)) * time_base_ < 1,
            "cannot read {}: its clock jumps back, as in recordings that were joined: copy it "
            "with 'ffmpeg -i FILE -c copy NEW.mkv'",
            to_utf8(file_));
    latest = dts.value_or(latest);
    counted = shown + number_in(fields[2]).value_or(0);
  }
  return packets;
}

std::string PictureStream::decode(const Words& before, const Words& after) const {
  Words output = {"-map", "0:" + index_};
  output.insert(output.end(), after.begin(), after.end());
  output.emplace_back("pipe:1");
  return output_of(run("ffmpeg", before, output));
}

platform::Process::Result PictureStream::run(const char* program, const Words& before,
                                             const Words& after) const {
  // A recording that was cut off ends in part of a picture.
  Words command = {program, "-loglevel", "error",          "-protocol_whitelist",
                   "file",  "-fflags",   "+discardcorrupt"};
  for (const Words& words : {opening_options_, before, {"-i", "file:" + to_utf8(file_)}, after})
    command.insert(command.end(), words.begin(), words.end());
  return platform::Process(command).wait();
}

std::string PictureStream::output_of(platform::Process::Result result) const {
  require(result.status == 0, "cannot read {} as a picture or a video: ffmpeg says: {}",
          to_utf8(file_), result.errors.substr(0, result.errors.find_first_of("\r\n")));
  return std::move(result.output);
}

bool ffmpeg_has_filter(const std::string& name) {
  return platform::Process({"ffmpeg", "-hide_banner", "-help", "filter=" + name})
      .wait()
      .output.starts_with("Filter " + name);
}

double last_time(const std::vector<Packet>& packets) {
  double last = -HUGE_VAL;
  for (const Packet& packet : packets) {
    if (!packet.is_hidden) last = std::max(last, packet.shown_at);
  }
  return last;
}

}  // namespace quark::cli
