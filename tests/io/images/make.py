"""Saves one picture in the forms that cameras and editors use. Needs Pillow and NumPy.

Upright, it is 48 x 32 pixels: red and green above blue and white.
"""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

HERE = Path(__file__).parent
COLOURS = np.array([[(200, 30, 30), (30, 200, 30)], [(30, 30, 200), (240, 240, 240)]], np.uint8)
PICTURE = Image.fromarray(COLOURS.repeat(16, axis=0).repeat(24, axis=1))
D50 = (0.9642, 1, 0.8249)
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def options_for(suffix: str) -> dict[str, object]:
    special = {"avif": {"quality": 95, "subsampling": "4:4:4"}, "tiff": {"compression": "tiff_lzw"}}
    return special.get(suffix, {"quality": 95})


def save_turned(code: int, suffix: str) -> None:
    exif, path = Image.Exif(), HERE / f"orientation-{code}.{suffix}"
    exif[ExifTags.Base.Orientation] = code
    PICTURE.transpose(TURNS[code]).save(path, exif=exif, **options_for(suffix))
    upright = np.array(ImageOps.exif_transpose(Image.open(path)), int)
    assert np.abs(upright - np.array(PICTURE)).mean() < 10


def save_claiming_size(width: int, height: int) -> None:
    buffer = io.BytesIO()
    PICTURE.save(buffer, "png")
    file = bytearray(buffer.getvalue())
    file[16:24] = struct.pack(">II", width, height)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    (HERE / "huge.png").write_bytes(file)


def icc_profile(space: bytes, tags: dict[bytes, bytes]) -> bytes:
    tags = tags | {b"wtpt": xyz(*D50)}
    table, body, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, data in tags.items():
        table += name + struct.pack(">II", start + len(body), len(data))
        body += data
    head = struct.pack(
        ">I4xI4s4s4s12x4s", start + len(body), 4 << 24, b"mntr", space, b"XYZ ", b"acsp"
    )
    return (head.ljust(68, b"\0") + fixed(*D50)).ljust(128, b"\0") + table + body


def fixed(*values: float) -> bytes:
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


def xyz(*values: float) -> bytes:
    return b"XYZ \0\0\0\0" + fixed(*values)


def save_with_profiles() -> None:
    srgb_curve = b"para\0\0\0\0\0\3\0\0" + fixed(2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
    primaries = {
        b"rXYZ": xyz(0.5151, 0.2412, -0.0011),
        b"gXYZ": xyz(0.2920, 0.6922, 0.0419),
        b"bXYZ": xyz(0.1571, 0.0666, 0.7841),
    }
    p3 = icc_profile(b"RGB ", primaries | dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), srgb_curve))
    wide = ImageCms.profileToProfile(PICTURE, ImageCms.createProfile("sRGB"), io.BytesIO(p3))
    for suffix in ("png", "jpg", "webp"):
        wide.save(HERE / f"display-p3.{suffix}", icc_profile=p3, quality=98, lossless=True)
    for suffix in ("avif", "tiff"):
        wide.save(HERE / f"display-p3.{suffix}", icc_profile=p3, **options_for(suffix))
    PICTURE.save(HERE / "damaged-profile.jpg", icc_profile=p3[:100], quality=95)

    linear = icc_profile(b"GRAY", {b"kTRC": b"para\0\0\0\0\0\0\0\0" + fixed(1)})
    light = ((np.array(PICTURE.getchannel("R")) / 255 + 0.055) / 1.055) ** 2.4
    grey = Image.fromarray(np.rint(255 * light).astype(np.uint8))
    grey.save(HERE / "grey-linear.jpg", icc_profile=linear, quality=100)


def main() -> None:
    for suffix in ("png", "jpg", "webp"):
        PICTURE.save(HERE / f"plain.{suffix}", quality=95)
        save_turned(6, suffix)
    for code in TURNS:
        save_turned(code, "jpg")
        save_turned(code, "avif")
    save_turned(6, "tiff")
    PICTURE.save(HERE / "jpeg.tiff", compression="jpeg")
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
    save_with_profiles()
    save_claiming_size(60_000, 50_000)


if __name__ == "__main__":
    main()
