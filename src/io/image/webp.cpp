#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "io/image/codecs.h"

namespace quark::io {

StoredImage decode_webp(std::string_view file, int64_t max_pixels) {
  const auto check = [](bool holds) { require(holds, "it is a damaged or incomplete WebP file"); };
  const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  int width = 0;
  int height = 0;
  check(WebPGetInfo(data.bytes, data.size, &width, &height) != 0);
  StoredImage image;
  image.allocate(height, width, max_pixels);

  // This decoder takes stills too, and gives RGBA. Of an animation we want the first frame.
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  check(decoder && WebPAnimDecoderGetInfo(decoder.get(), &canvas) != 0);
  check(canvas.canvas_height == image.height && canvas.canvas_width == image.width);
  uint8_t* pixels = nullptr;
  int timestamp = 0;
  check(WebPAnimDecoderGetNext(decoder.get(), &pixels, &timestamp) != 0);
  std::copy_n(pixels, image.rgba.size(), image.rgba.begin());

  const auto read_chunk = [&](const char* name, std::string& into) {
    WebPChunkIterator found{};
    if (WebPDemuxGetChunk(WebPAnimDecoderGetDemuxer(decoder.get()), name, 1, &found) == 0) return;
    into.assign(found.chunk.bytes, found.chunk.bytes + found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
  };
  read_chunk("EXIF", image.exif);
  read_chunk("ICCP", image.icc_profile);
  return image;
}

}  // namespace quark::io
