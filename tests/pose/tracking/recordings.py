"""Writers of the kinds of recording that labs have."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
from PIL import Image

START = 1_700_000_000


def seq(path, frames, kind=200, *, milliseconds=None, padded=False, declares_count=True, version=3):
    """Norpix: 100 is raw grey, 200 raw blue-green-red, 102 and 201 JPEG, 1 and 2 PNG. The header says 15 a second."""
    frames = [np.asarray(Image.fromarray(frame).convert("L")) if kind in (100, 102, 1) else frame for frame in frames]
    (height, width), size = frames[0].shape[:2], frames[0].size
    stored = (size + 8 + 511) // 512 * 512
    header = bytearray(1024)
    header[:24] = struct.pack("<I", 0xFEED) + "Norpix seq".encode("utf-16-le")
    struct.pack_into("<iI", header, 28, version, 1024)
    fields = (width, height, 8 * size // (width * height), 8, size, kind, len(frames) * declares_count, 0, stored)
    struct.pack_into("<9Id", header, 548, *fields, 15.0)
    if version >= 5 and kind in (102, 201):
        struct.pack_into("<I", header, 568, kind // 100 * 100)
        struct.pack_into("<I", header, 620, 1)
    with path.open("wb") as file:
        file.write(header.ljust(8192 if version >= 5 and kind in (100, 200) else 0, b"\0"))
        for number, frame in enumerate(frames):
            seconds, rest = divmod(40 * number if milliseconds is None else milliseconds[number], 1000)
            stamp = struct.pack("<IHH", START + seconds, rest, 0)
            if kind in (100, 200):
                file.write(((frame[..., ::-1] if kind == 200 else frame).tobytes() + stamp).ljust(stored, b"\0"))
            else:
                Image.fromarray(frame).save(content := io.BytesIO(), "PNG" if kind < 100 else "JPEG", quality=98)
                file.write(struct.pack("<I", content.tell() + 4) + content.getvalue() + stamp + bytes(8 * padded))
    return path


def film(path, frames, codec="ffv1", *, milliseconds=None, rotation=0, mirrored=False, **options):
    """25 frames a second, unless each has its time. `rotation` is counter-clockwise, as players show it."""
    frames = list(frames)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options=options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = {"ffv1": "bgr0", "libx264rgb": "rgb24", "png": "rgb24", "mjpeg": "yuvj420p"}.get(
            codec, "yuv420p"
        )
        if milliseconds:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            if milliseconds:
                frame.pts, frame.time_base = milliseconds[number], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def stack(path, frames):
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, compression="tiff_lzw")
    return path


def folder(path, frames):
    path.mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(path / f"frame{number}.png")
    return path


def played(path):
    """Return a video's frames and their times, as FFmpeg decodes them."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    return [frame.to_ndarray(format="rgb24") for frame in frames], [frame.time for frame in frames]
