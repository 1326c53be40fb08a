#include <lcms2.h>

#include <memory>

#include "io/image/codecs.h"

namespace quark::io {
namespace {

using Profile = std::unique_ptr<void, decltype(&cmsCloseProfile)>;

/// How the pixels look to a profile of this colour space, or 0 if it is not theirs.
cmsUInt32Number format_in(cmsColorSpaceSignature space, const StoredImage& image) {
  if (image.is_cmyk) return space == cmsSigCmykData ? TYPE_CMYK_8_REV : 0;
  if (space == cmsSigRgbData) return TYPE_RGBA_8;
  for (size_t i = 0; i < image.rgba.size(); i += 4) {
    if (image.rgba[i] != image.rgba[i + 1] || image.rgba[i] != image.rgba[i + 2]) return 0;
  }
  return space == cmsSigGrayData ? TYPE_GRAY_8 | EXTRA_SH(3) : 0;
}

/// In place. The fourth byte of each pixel stays as it is.
bool apply_profile(StoredImage& image) {
  if (image.icc_profile.empty()) return false;
  const Profile from(cmsOpenProfileFromMem(image.icc_profile.data(),
                                           static_cast<cmsUInt32Number>(image.icc_profile.size())),
                     cmsCloseProfile);
  const Profile to(cmsCreate_sRGBProfile(), cmsCloseProfile);
  const cmsUInt32Number format = from ? format_in(cmsGetColorSpace(from.get()), image) : 0;
  if (format == 0) return false;
  // The usual 33 points are too few for the shadows of a linear grey.
  const cmsUInt32Number flags = T_CHANNELS(format) == 1 ? cmsFLAGS_GRIDPOINTS(255) : 0;
  const std::unique_ptr<void, decltype(&cmsDeleteTransform)> transform(
      cmsCreateTransform(from.get(), format, to.get(), TYPE_RGBA_8, INTENT_PERCEPTUAL, flags),
      cmsDeleteTransform);
  if (!transform) return false;
  cmsDoTransform(transform.get(), image.rgba.data(), image.rgba.data(),
                 static_cast<cmsUInt32Number>(image.height * image.width));
  return true;
}

}  // namespace

void convert_to_srgb(StoredImage& image) {
  const bool is_converted = apply_profile(image);
  if (!image.is_cmyk) return;
  std::vector<uint8_t>& pixels = image.rgba;
  for (size_t i = 0; i < pixels.size(); i += 4) {
    for (size_t c = i; !is_converted && c < i + 3; ++c)
      pixels[c] = (pixels[c] * pixels[i + 3] + 127) / 255;
    pixels[i + 3] = 255;
  }
  image.is_cmyk = false;
}

}  // namespace quark::io
