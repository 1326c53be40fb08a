#include "io/image.h"

#include <array>
#include <functional>

#include "platform/files.h"
#include "support/errors.h"

namespace quark::io {
namespace {

using Colour = std::array<int, 3>;
using Quarters = std::array<Colour, 4>;

// images/make.py draws these.
const std::filesystem::path kImages = QUARK_SOURCE_DIR "/tests/io/images";
constexpr Quarters kColours = {{{200, 30, 30}, {30, 200, 30}, {30, 30, 200}, {240, 240, 240}}};

void expect_quarters(const std::string& name, const Quarters& expected) {
  SCOPED_TRACE(name);
  const Frames image = read_image(kImages / name);
  ASSERT_EQ(image.count, 1);
  ASSERT_EQ(image.width, 48);
  ASSERT_EQ(image.height, 32);
  const int tolerance = name.ends_with(".png") && !name.starts_with("display") ? 0 : 4;
  for (int quarter = 0; quarter < 4; ++quarter) {
    const int pixel = (8 + quarter / 2 * 16) * 48 + 8 + quarter % 2 * 32;
    for (int c = 0; c < 3; ++c) {
      EXPECT_NEAR(image.rgb[3 * pixel + c], expected[quarter][c], tolerance) << quarter;
    }
  }
}

Frames draw(int height, int width, const std::function<int(int y, int x)>& grey) {
  Frames image{.count = 1, .height = height, .width = width};
  for (int i = 0; i < 3 * height * width; ++i) {
    image.rgb.push_back(grey(i / 3 / width, i / 3 % width));
  }
  return image;
}

TEST(Image, EveryEncodingGivesTheSameColours) {
  for (const char* name : {"plain.png", "palette.png", "plain.jpg", "progressive.jpg", "cmyk.jpg",
                           "plain.webp", "animated.webp"}) {
    expect_quarters(name, kColours);
  }
}

TEST(Image, AProfileIsAppliedUnlessItIsDamaged) {
  for (const char* name :
       {"display-p3.png", "display-p3.jpg", "display-p3.webp", "damaged-profile.jpg"}) {
    expect_quarters(name, kColours);
  }
}

TEST(Image, GreyKeepsItsLevels) {
  for (const char* name : {"grey.jpg", "grey-16-bit.png", "grey-linear.jpg"}) {
    expect_quarters(name, {{{200, 200, 200}, {30, 30, 30}, {30, 30, 30}, {240, 240, 240}}});
  }
}

TEST(Image, TransparencyFadesToBlack) {
  for (const char* name : {"translucent.png", "translucent.webp"}) {
    expect_quarters(name, {{{100, 15, 15}, {15, 100, 15}, {15, 15, 100}, {120, 120, 120}}});
  }
}

TEST(Image, PhotosComeUpright) {
  for (int code = 2; code <= 8; ++code) {
    expect_quarters("orientation-" + std::to_string(code) + ".jpg", kColours);
  }
  expect_quarters("orientation-6.png", kColours);
  expect_quarters("orientation-6.webp", kColours);
}

TEST(Image, AFileCutShortIsRefused) {
  for (const char* name : {"plain.png", "plain.jpg", "progressive.jpg", "plain.webp"}) {
    const std::string file = platform::read_file(kImages / name, 1 << 20);
    for (size_t size = 0; size + 2 < file.size(); ++size) {
      EXPECT_REFUSED(decode_image(file.substr(0, size), name), name) << size;
    }
  }
}

TEST(Image, WhatIsNotAPictureIsNamed) {
  EXPECT_REFUSED(decode_image("", "a.png"), "a.png: it is empty");
  EXPECT_REFUSED(decode_image("GIF89a", "a.png"), "not a PNG, JPEG or WebP");
  EXPECT_REFUSED(decode_image("....ftypheic", "a.jpg"), "HEIC");
  EXPECT_REFUSED(decode_image("version https://git-lfs.github.com", "a.png"), "git lfs pull");
  EXPECT_REFUSED(read_image(kImages / "huge.png"), "60000 x 50000");
}

TEST(Image, WrittenPngsReadBackExactly) {
  const Frames first = draw(5, 7, [](int, int) { return 0; });
  const Frames second = read_image(kImages / "plain.jpg");
  Frames both = second;
  both.count = 2;
  both.rgb.insert(both.rgb.begin(), second.rgb.size(), 0);
  EXPECT_EQ(decode_image(encode_png(first, 0), "first"), first);
  EXPECT_EQ(decode_image(encode_png(both, 1), "second"), second);
}

TEST(FitImage, LeavesTheRightSizeAlone) {
  const Frames image = draw(9, 16, [](int y, int x) { return (y * 91 + x * 57) % 256; });
  EXPECT_EQ(fit_image(image, 9, 16), image);
}

TEST(FitImage, CropsTheMiddle) {
  EXPECT_EQ(fit_image(draw(9, 36, [](int, int x) { return x; }), 9, 16),
            draw(9, 16, [](int, int x) { return x + 10; }));

  // 16:9 of 333 columns is 187 rows, from row 294 on.
  const Frames fitted = fit_image(draw(777, 333, [](int y, int) { return y / 4; }), 360, 640);
  ASSERT_EQ(fitted.rgb.size(), size_t{3} * 360 * 640);
  EXPECT_NEAR(fitted.rgb.front(), 294.0 / 4, 1);
  EXPECT_NEAR(fitted.rgb.back(), 481.0 / 4, 1);
}

TEST(FitImage, ShrinksWithoutAliasing) {
  const Frames checkerboard = draw(45, 80, [](int y, int x) { return (x + y) % 2 * 255; });
  for (const int value : fit_image(checkerboard, 9, 16).rgb) EXPECT_NEAR(value, 127.5, 2);
}

TEST(FitImage, EnlargesWithoutWrappingAround) {
  const Frames fitted = fit_image(draw(2, 4, [](int, int x) { return x < 2 ? 0 : 255; }), 16, 32);
  for (int x = 1; x < 32; ++x) EXPECT_GE(fitted.rgb[3 * x], fitted.rgb[3 * (x - 1)]);
  EXPECT_EQ(fit_image(draw(1, 1, [](int, int) { return 77; }), 9, 16),
            draw(9, 16, [](int, int) { return 77; }));
}

}  // namespace
}  // namespace quark::io
