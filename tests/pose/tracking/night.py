"""A night's recordings: twenty of mixed formats, two of one name, one corrupt and one cut short."""

import functools

from tests.pose.tracking import recordings
from tests.pose.tracking.mice import image

KINDS = {
    ".mp4": functools.partial(recordings.film, codec="libx264", g="5"),
    ".mkv": recordings.film,
    ".avi": functools.partial(recordings.film, codec="mjpeg"),
    "_reordered.avi": functools.partial(recordings.film, codec="mpeg4", g="6", bf="2"),
    ".seq": recordings.seq,
    "_jpeg.seq": functools.partial(recordings.seq, kind=201),
    ".tif": recordings.stack,
    "_frames": recordings.folder,
}


def frames(count, start=0):
    """The second mouse is hidden for a while, so that some pieces begin without it."""
    return [image(6 if 7 <= number < 13 else (start + number) % 14) for number in range(count)]


def write(root, length=20):
    for day in ("monday", "tuesday/late"):
        (root / day).mkdir(parents=True)
    for number in range(16):
        suffix, writer = list(KINDS.items())[number % len(KINDS)]
        writer(root / ("monday", "tuesday/late")[number // 8] / f"cage{number}{suffix}", frames(length, number))
    for start, day in enumerate(("monday", "tuesday")):
        KINDS[".mp4"](root / day / "session.mp4", frames(length, start))
    (root / "monday" / "corrupt.mp4").write_bytes(bytes(range(256)) * 9)
    short = recordings.film(root / "tuesday" / "short.mkv", frames(length))
    short.write_bytes(short.read_bytes()[: short.stat().st_size * 3 // 4])
    recordings.stack(root / "monday" / "snapshot.tif", frames(1))
    (root / "notes.txt").write_text("not a video")
    return root


def contents(folder):
    """Hidden files and empty folders count too."""
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
