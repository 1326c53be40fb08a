#include "media/decode.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>

#include "core/check.h"
#include "core/utf8.h"
#include "io/image.h"

namespace quark::cli {
namespace {

constexpr const char* kScaling = "flags=bicubic+accurate_rnd+full_chroma_int";

/// Filters to follow a `scale`, each after a comma. There are none for ordinary video.
std::string colour_filters(const PictureStream& stream) {
  const std::string& primaries = stream.primaries();
  const bool is_hdr = stream.transfer() == "smpte2084" || stream.transfer() == "arib-std-b67";
  const bool is_wide = primaries == "bt2020" || primaries == "smpte432" || primaries == "smpte431";
  if (!is_hdr && !is_wide) return "";
  const std::string display = stream.transfer() == "iec61966-2-1" ? stream.transfer() : "bt709";
  // Many builds leave it out. From FFmpeg 8 on, `scale` will do, though it clips highlights.
  if (!ffmpeg_has_filter("zscale")) {
    return fmt::format(
        ",format=gbrp16le,scale=out_primaries=bt709:out_transfer={}:intent=relative_colorimetric,"
        "format=gbrp",
        display);
  }
  // HDR's reference white of 203 nits becomes 1. Highlights up to 1000 nits roll off from 0.6.
  return fmt::format(
      ",format=gbrp16le,zscale=tin={0}:pin={1}:t=linear:p={1}:npl=203,format=gbrpf32le,"
      "zscale=p=bt709{2},zscale=t={3},format=gbrp",
      is_hdr ? stream.transfer() : display, is_wide || primaries == "bt709" ? primaries : "bt2020",
      is_hdr ? ",tonemap=mobius:param=0.6:peak=4.93:desat=0" : "", display);
}

/// The frames to make of a clip's end, on a grid of times that holds its last picture's.
struct Window {
  double start = 0;
  int frames = 0;
};

Window window_of(const std::vector<Packet>& packets, int rate) {
  std::vector<double> times;
  for (const Packet& packet : packets) {
    if (!packet.is_hidden) times.push_back(packet.shown_at);
  }
  std::ranges::sort(times);
  const auto frames_in = [&](double seconds) {
    return static_cast<int>(std::round(std::min<double>(seconds * rate, kMostClipFrames)));
  };
  // The last picture stays as long as the briefest of those before, whatever its own packet says.
  double briefest = times.size() > 1 ? HUGE_VAL : 0;
  for (size_t i = times.size() - std::min<size_t>(times.size() - 1, 8); i < times.size(); ++i)
    briefest = std::min(briefest, times[i] - times[i - 1]);
  const int before_last = frames_in(times.back() - times.front());
  return {.start = times.back() - static_cast<double>(before_last) / rate,
          .frames = before_last + std::max(1, frames_in(briefest))};
}

std::vector<std::string> seek_options(const std::vector<Packet>& packets, double time) {
  std::vector<std::string> options = {"-copyts"};
  const auto key = std::find_if(packets.rbegin(), packets.rend(), [&](const Packet& packet) {
    return packet.is_key && packet.has_time && packet.shown_at <= time;
  });
  if (key == packets.rend()) return options;
  // Some containers seek to a time rather than to the key frame before it.
  constexpr double kMargin = 0.05;
  const double target = std::min(key->decoded_at, key->shown_at) - kMargin;
  if (target > packets.front().decoded_at || target > 1) {
    options.insert(options.end(), {"-noaccurate_seek", "-seek_timestamp", "1", "-ss",
                                   fmt::format("{:.6f}", target)});
  }
  return options;
}

}  // namespace

Frames decode_picture(const PictureStream& stream, const std::optional<io::ImageTags>& tags) {
  // As a PNG file it keeps its transparency, and any ICC profile that ffmpeg has found.
  const std::string colours = tags && !tags->icc_profile.empty() ? "" : colour_filters(stream);
  const std::string png = stream.decode(
      std::vector<std::string>(tags ? 1 : 0, "-noautorotate"),
      {"-vf", fmt::format("scale=iw*sar:ih:{}{}", kScaling, colours), "-frames:v", "1", "-pix_fmt",
       "rgba", "-compression_level", "1", "-codec:v", "png", "-f", "image2pipe"});
  require(!png.empty(), "cannot read {}: it holds no picture", to_utf8(stream.file()));
  return io::decode_image(png, to_utf8(stream.file()), io::kMaxImagePixels,
                          tags ? &*tags : nullptr);
}

Frames decode_clip_end(const PictureStream& stream, int height, int width, int frames_per_second) {
  const std::vector<Packet> packets =
      stream.last_packets(static_cast<double>(kMostClipFrames) / frames_per_second);
  const Window window = window_of(packets, frames_per_second);
  const std::string filters = fmt::format(
      "{0}setpts=PTS-({1:.6f})/TB,fps={2}:eof_action=pass,trim=start=0,"
      "crop='min(iw,ih*{3}/{4}/sar)':'min(ih,iw*sar*{4}/{3})',scale={3}:{4}:{5}{6}",
      stream.is_interlaced() ? "yadif=send_field," : "", window.start, frames_per_second, width,
      height, kScaling, colour_filters(stream));
  // Where packets have only their times of decoding, as in AVI, pictures come a little later.
  constexpr int kMostDelay = 16;
  const std::string rgb =
      stream.decode(seek_options(packets, window.start),
                    {"-vf", filters, "-frames:v", std::to_string(window.frames + kMostDelay), "-f",
                     "rawvideo", "-pix_fmt", "rgb24"});

  Frames clip = {.height = height, .width = width};
  const auto frames = [&](int first, int count) {
    return std::string_view(rgb).substr(first * clip.bytes_per_frame(),
                                        count * clip.bytes_per_frame());
  };
  auto found = static_cast<int>(rgb.size() / clip.bytes_per_frame());
  while (found > window.frames && frames(found - 1, 1) == frames(found - 2, 1)) --found;
  // A recording that was cut off may have lost its last few.
  require(found > std::max(0, window.frames - kMostDelay),
          "cannot read {}: its last pictures are damaged", to_utf8(stream.file()));
  clip.count = std::clamp(found - found % kFramesPerStep, 1, kMostClipFrames);
  const std::string_view last = frames(found - clip.count, clip.count);
  clip.rgb.assign(last.begin(), last.end());
  return clip;
}

}  // namespace quark::cli
