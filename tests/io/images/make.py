"""Saves one picture in the forms that cameras and editors use. Needs Pillow and NumPy.

Upright, it is 48 x 32 pixels: red and green above blue and white.
"""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

HERE = Path(__file__).parent
COLOURS = np.array([[(200, 30, 30), (30, 200, 30)], [(30, 30, 200), (240, 240, 240)]], np.uint8)
PICTURE = Image.fromarray(COLOURS.repeat(16, axis=0).repeat(24, axis=1))
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def save_turned(code: int, suffix: str) -> None:
    exif, path = Image.Exif(), HERE / f"orientation-{code}.{suffix}"
    exif[ExifTags.Base.Orientation] = code
    PICTURE.transpose(TURNS[code]).save(path, exif=exif, quality=95)
    upright = np.array(ImageOps.exif_transpose(Image.open(path)), int)
    assert np.abs(upright - np.array(PICTURE)).mean() < 10


def save_claiming_size(width: int, height: int) -> None:
    buffer = io.BytesIO()
    PICTURE.save(buffer, "png")
    file = bytearray(buffer.getvalue())
    file[16:24] = struct.pack(">II", width, height)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    (HERE / "huge.png").write_bytes(file)


def main() -> None:
    for suffix in ("png", "jpg", "webp"):
        PICTURE.save(HERE / f"plain.{suffix}", quality=95)
        save_turned(6, suffix)
    for code in TURNS:
        save_turned(code, "jpg")
    PICTURE.quantize(4).save(HERE / "palette.png")
    PICTURE.save(HERE / "progressive.jpg", progressive=True, quality=95)
    PICTURE.convert("CMYK").save(HERE / "cmyk.jpg", quality=95)
    PICTURE.save(HERE / "animated.webp", append_images=[PICTURE.rotate(180)], lossless=True)

    grey = PICTURE.getchannel("R")
    grey.save(HERE / "grey.jpg", quality=95)
    Image.fromarray(np.array(grey, np.uint16) * 257).save(HERE / "grey-16-bit.png")

    translucent = PICTURE.copy()
    translucent.putalpha(128)
    translucent.save(HERE / "translucent.png")
    translucent.save(HERE / "translucent.webp", lossless=True)
    save_claiming_size(60_000, 50_000)


if __name__ == "__main__":
    main()
