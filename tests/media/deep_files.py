"""Image files of more than 8 bits, written from their specifications."""

import struct
import zlib

import av
import numpy as np

SHARES = np.random.default_rng(0).random((6, 9, 3))
SHARES[0, :2] = [[0], [1]]


def levels(white, channels=3):
    return np.rint(SHARES[..., :channels] * white).astype(np.uint16)


def expected(values, white):
    return np.broadcast_to((510 * values.astype(np.int64) + white) // (2 * white), (*values.shape[:2], 3))


def png(path, values, clear=None):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    height, width, channels = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    start = chunk(b"IHDR", header) + (chunk(b"tRNS", struct.pack(">3H", *clear)) if clear else b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + start + chunk(b"IDAT", rows) + chunk(b"IEND", b""))


def tiff(path, values, order="<", deflate=False, planar=False, tags=None, content=None):
    height, width, channels = values.shape
    values = values.astype(values.dtype.newbyteorder(order))
    strips = [values[..., n].tobytes() for n in range(channels)] if planar else [content or values.tobytes()]
    strips = [zlib.compress(strip) for strip in strips] if deflate else strips
    fields = {
        256: [width],
        257: [height],
        258: [8 * values.itemsize] * channels,
        259: [8 if deflate else 1],
        262: [2 if channels > 2 else 1],
        277: [channels],
        278: [height],
        284: [2 if planar else 1],
        273: [8 + sum(map(len, strips[:n])) for n in range(len(strips))],
        279: [len(strip) for strip in strips],
        339: [{"u": 1, "i": 2, "f": 3}[values.dtype.kind]] * channels,
    } | (tags or {})
    body, directory = b"".join(strips), b""
    for tag, numbers in sorted(fields.items()):
        packed = struct.pack(f"{order}{len(numbers)}H", *numbers)
        if len(packed) > 4:
            packed, body = struct.pack(f"{order}I", 8 + len(body)), body + packed
        directory += struct.pack(f"{order}HHI4s", tag, 3, len(numbers), packed)
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    path.write_bytes(start + body + struct.pack(f"{order}H", len(fields)) + directory + bytes(4))


def netpbm(path, values, maxval=65535, plain=False):
    height, width, channels = values.shape
    magic = {(1, True): 2, (3, True): 3, (1, False): 5, (3, False): 6}[channels, plain]
    body = values.astype(">u2" if maxval > 255 else "u1").tobytes()
    body = " ".join(map(str, values.ravel())).encode() if plain else body
    path.write_bytes(f"P{magic}\n# a camera\n{width} {height}\n{maxval}\n".encode() + body)


def jpeg_2000(path, values, layout=None):
    is_grey = values.shape[2] == 1
    layout = layout or ("gray16le" if is_grey else "rgb48le")
    encoder = av.CodecContext.create("jpeg2000", "w")
    encoder.height, encoder.width, encoder.pix_fmt, encoder.options = *values.shape[:2], layout, {"pred": "dwt53"}
    frame = av.VideoFrame.from_ndarray(values[..., 0] if is_grey else values, layout)
    path.write_bytes(bytes(encoder.encode(frame)[0]))
