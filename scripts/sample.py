"""Drawn images, and a writer of .rec files to put them in."""

import io
import random
import struct
from collections.abc import Iterable
from pathlib import Path

from PIL import Image, ImageDraw

SHAPES = ("circle", "square", "triangle")
MAGIC = b"\x0a\x23\xd7\xce"


def drawn_jpeg(label: int, seed: int) -> bytes:
    draw = random.Random(seed)
    width, height = draw.randint(300, 500), draw.randint(300, 500)
    picture = Image.new("RGB", (width, height), tuple(draw.randint(150, 255) for _ in range(3)))
    x, y, reach = width // 2 + draw.randint(-40, 40), height // 2 + draw.randint(-40, 40), draw.randint(50, 100)
    pen, colour = ImageDraw.Draw(picture), tuple(draw.randint(0, 140) for _ in range(3))
    if SHAPES[label] == "circle":
        pen.circle((x, y), reach, colour)
    else:
        pen.regular_polygon((x, y, reach), 4 if SHAPES[label] == "square" else 3, draw.randint(0, 90), colour)
    picture.save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()


def frames(payload: bytes) -> bytes:
    """One record. It is cut wherever it holds the magic number at an aligned offset."""
    cuts, at = [], payload.find(MAGIC)
    while at >= 0:
        cuts += [at] * (at % 4 == 0)
        at = payload.find(MAGIC, at + 1)
    parts = [payload[start + 4 : end] for start, end in zip([-4, *cuts], [*cuts, len(payload)], strict=True)]
    kinds = [1, *[2] * (len(parts) - 2), 3] if cuts else [0]
    framed = (MAGIC + struct.pack("<I", kind << 29 | len(part)) + part for kind, part in zip(kinds, parts, strict=True))
    return b"".join(framed) + bytes(-len(payload) % 4)


def write_rec(path: Path, samples: Iterable[tuple[float | list[float], bytes]]) -> None:
    """Labels and encoded images, with the .idx beside them."""
    with path.open("wb") as records, path.with_suffix(".idx").open("w") as index:
        for key, (label, image) in enumerate(samples):
            index.write(f"{key}\t{records.tell()}\n")
            labels = label if isinstance(label, list) else []
            header = struct.pack(f"<IfQQ{len(labels)}f", len(labels), 0 if labels else label, key, 0, *labels)
            records.write(frames(header + image))
