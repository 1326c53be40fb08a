// Clips and pictures as devices and programs save them.
#include <gmock/gmock.h>

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <chrono>
#include <cmath>

#include "core/format.h"
#include "io/image.h"
#include "media/opening.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace quark::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kH264 = "-c:v libx264 -preset veryfast -crf 8 -pix_fmt yuv420p";
constexpr const char* kImages = QUARK_SOURCE_DIR "/tests/io/images/";

/// Each picture is grey, at a level that tells its number.
std::string counter(const std::string& rate, int pictures) {
  return fmt::format(
      "-f lavfi -i color=s=96x64:r={},trim=end_frame={},geq=lum='20+5*mod(N,40)':cb=128:cr=128",
      rate, pictures);
}

class Media : public testing::Test {
 protected:
  /// No word of `options` has a space. Returns the file.
  fs::path make(const std::string& options, const std::string& name) const {
    std::vector<std::string> words;
    boost::split(words, "ffmpeg -y -v error " + options, [](char c) { return c == ' '; });
    words.push_back(dir_ / name);
    const platform::Process::Result result = platform::Process(words).wait();
    EXPECT_EQ(result.status, 0) << result.errors;
    return dir_ / name;
  }

  static Frames open(const fs::path& file) {
    return Opening(file).frames_for(
        {.frame_height = 32, .frame_width = 48, .frames_per_second = 60});
  }

  /// The numbers, modulo 40, of a counter's pictures that the frames show.
  static std::vector<int> numbers_in(const fs::path& file) {
    const Frames frames = open(file);
    std::vector<int> numbers(frames.count);
    for (int i = 0; i < frames.count; ++i) {
      const double luma = 16 + frames.frame(i)[3 * (16 * 48 + 24)] * 219.0 / 255;
      numbers[i] = static_cast<int>(std::lround((luma - 20) / 5));
    }
    return numbers;
  }

  static void expect_end(const fs::path& file, double rate, int pictures) {
    SCOPED_TRACE(file.filename());
    const std::vector<int> numbers = numbers_in(file);
    ASSERT_EQ(numbers.size(), 64U);
    EXPECT_EQ(numbers.back(), (pictures - 1) % 40);
    for (int i = 0; i < 64; ++i) {
      const double wanted = pictures - 0.5 - (63.5 - i) * rate / 60;
      // Frames and pictures need not be in phase.
      EXPECT_LE(std::abs(std::remainder(numbers[i] - wanted, 40)), 0.5 + 2 * rate / 60) << i;
    }
  }

  static double distance(const Frames& a, const Frames& b) {
    double sum = 0;
    for (size_t i = 0; i < b.rgb.size(); ++i) sum += std::abs(a.rgb.at(i) - b.rgb[i]);
    return sum / static_cast<double>(b.rgb.size());
  }

  test::TempDir dir_;
  const std::string picture_ = std::string(kImages) + "plain.png";
};

TEST_F(Media, AClipEndsWithItsLastPictureAtAnyRate) {
  for (const auto& [rate, value] : {std::pair("5", 5.0), {"24000/1001", 23.976}, {"240", 240}})
    expect_end(make(counter(rate, 311) + " " + kH264, "clip.mp4"), value, 311);
}

TEST_F(Media, AndInAnyContainer) {
  for (const char* name : {"a.mov", "a.mkv", "a.ts", "a.avi", "a.flv", "a.h264"})
    expect_end(make(counter("25", 611) + " -g 50 " + kH264, name), 25, 611);
  expect_end(make(counter("25", 111), "a.y4m"), 25, 111);
}

TEST_F(Media, SoundThatGoesOnIsNotTakenForPictures) {
  for (const char* name : {"tail.mp4", "tail.mkv"})
    expect_end(make(counter("30", 71) + " -f lavfi -i sine=r=8000:d=40 " + kH264, name), 30, 71);
}

TEST_F(Media, ARecordingNeedsNoDurationOrIndexAndMayStartLate) {
  expect_end(make(counter("30", 71) + " -c:v libvpx -crf 4 -b:v 1M -live 1", "live.webm"), 30, 71);
  expect_end(make(counter("30", 71) + " -movflags frag_keyframe+empty_moov " + kH264, "live.mp4"),
             30, 71);
  expect_end(make(counter("30", 71) + " -output_ts_offset 5000 " + kH264, "late.mkv"), 30, 71);
}

TEST_F(Media, AVariableRateKeepsItsTiming) {
  // Ten pictures a minute apart, as of a still screen, and then twelve in 0.4 s.
  const std::vector<int> numbers = numbers_in(make(
      counter("30", 22) + ",setpts='if(lt(N,10),N*60,600+(N-10)/30)/TB' -fps_mode vfr " + kH264,
      "screen.mkv"));
  ASSERT_EQ(numbers.size(), 64U);
  EXPECT_EQ(std::ranges::count(numbers, 9), 40);
  EXPECT_EQ(std::ranges::count(numbers, 15), 2);
  EXPECT_EQ(numbers.back(), 21);
}

TEST_F(Media, AShortClipGivesWholeStepsOrOneFrame) {
  EXPECT_THAT(numbers_in(make(counter("60", 6) + " " + kH264, "six.mp4")),
              testing::ElementsAre(2, 3, 4, 5));
  EXPECT_THAT(numbers_in(make(counter("60", 3) + " " + kH264, "three.mp4")),
              testing::ElementsAre(2));
}

TEST_F(Media, AnHoursClipIsNotDecodedWhole) {
  const fs::path part = make(counter("30", 40) + " -s 640x360 -bf 0 " + kH264, "part.mp4");
  const fs::path hour =
      make("-stream_loop 2699 -i " + part.string() + " -c copy -live 1", "hour.mkv");
  const auto start = std::chrono::steady_clock::now();
  expect_end(hour, 30, 108'000);
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(20));
}

TEST_F(Media, HdrAndWideColoursComeOutAsOnAnOrdinaryScreen) {
  if (!ffmpeg_has_filter("zscale")) GTEST_SKIP() << "this ffmpeg cannot make such a clip";
  const std::string dim =
      "-loop 1 -i " + picture_ + " -vf colorlevels=romax=0.8:gomax=0.8:bomax=0.8";
  const Frames wanted = open(make(dim + " -frames:v 1", "dim.png"));
  for (const char* curve : {"arib-std-b67", "smpte2084", "bt709"}) {
    const fs::path clip =
        make(fmt::format("{0},format=gbrp,zscale=tin=bt709:pin=bt709:t=linear:p=bt709:npl=203,"
                         "format=gbrpf32le,zscale=p=bt2020,zscale=t={1}:m=bt2020nc:r=tv:npl=203,"
                         "format=yuv444p10le -frames:v 3 -c:v ffv1 -colorspace bt2020nc "
                         "-color_primaries bt2020 -color_trc {1}",
                         dim, curve),
             "wide.mkv");
    EXPECT_LT(distance(open(clip), wanted), 3) << curve;
  }
}

TEST_F(Media, PicturesComeInAnyFormatThatFfmpegReads) {
  const Frames wanted = io::read_image(picture_);
  for (const auto& [name, options] : {std::pair("a.bmp", ""),
                                      {"a.tiff", " -pix_fmt rgb48le"},
                                      {"a.tga", ""},
                                      {"a.avif", " -cpu-used 8 -crf 4"}}) {
    const fs::path odd = dir_ / (std::string("100%d ") + name);
    fs::rename(make("-i " + picture_ + options, name), odd);
    const Frames frames = open(odd);
    EXPECT_EQ(frames.count, 1) << name;
    EXPECT_LT(distance(frames, wanted), 2) << name;
  }
}

TEST_F(Media, TheirOrientationAndProfileCountToo) {
  std::vector<std::string> names = {"orientation-6.tiff", "display-p3.tiff", "display-p3.avif"};
  for (int code = 2; code <= 8; ++code) names.push_back(fmt::format("orientation-{}.avif", code));
  for (const std::string& name : names)
    EXPECT_LT(distance(open(kImages + name), io::read_image(picture_)), 2) << name;
  EXPECT_REFUSED(open(std::string(kImages) + "jpeg.tiff"), "JPEG compression");
}

TEST_F(Media, APreviewIsNotTakenForTheClip) {
  expect_end(make("-f lavfi -i color=s=32x32:d=0.04 " + counter("30", 71) +
                      " -map 0 -map 1 -disposition:0 0 -disposition:1 default " + kH264,
                  "two.mkv"),
             30, 71);
}

TEST_F(Media, AnEndThatIsDamagedOrAmbiguousIsRefused) {
  const auto contents = [&](const std::string& options, const char* name) {
    return platform::read_file(make(counter("30", 90) + " " + kH264 + options, name), 1 << 20);
  };
  const std::string part = contents("", "part.ts");
  platform::write_file(dir_ / "joined.ts", part + part);
  EXPECT_REFUSED(open(dir_ / "joined.ts"), "its clock jumps back");

  std::string unfinished = contents(" -movflags faststart", "whole.mp4");
  std::fill(unfinished.end() - std::ssize(unfinished) / 8, unfinished.end(), '\0');
  platform::write_file(dir_ / "unfinished.mp4", unfinished);
  EXPECT_REFUSED(open(dir_ / "unfinished.mp4"), "cannot read");
}

TEST_F(Media, WhatHasNoPicturesIsRefused) {
  EXPECT_REFUSED(open(make("-f lavfi -i sine=d=1", "sound.wav")), "not a picture or a video");
  make(counter("30", 5), "other.mp4");
  platform::write_file(dir_ / "list", "ffconcat version 1.0\nfile other.mp4\n");
  EXPECT_REFUSED(open(dir_ / "list"), "not a picture or a video");
  platform::write_file(dir_ / "notes.txt", std::string(9'000, 'a'));
  EXPECT_REFUSED(open(dir_ / "notes.txt"), "picture or a video");
}

TEST_F(Media, AClipThatIsCutShortMeanwhileIsAnError) {
  const fs::path clip = make(counter("30", 200), "clip.y4m");
  const Opening opening(clip);
  fs::resize_file(clip, fs::file_size(clip) / 2);
  EXPECT_REFUSED(
      opening.frames_for({.frame_height = 32, .frame_width = 48, .frames_per_second = 60}),
      "changed while it was being read");
}

}  // namespace
}  // namespace quark::cli
