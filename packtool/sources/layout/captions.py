"""A caption in a .txt file beside each image, as text-to-image trainers keep them."""

import posixpath
import re
from concurrent.futures import ThreadPoolExecutor

from packtool.amounts import counted
from packtool.errors import some
from packtool.sources.files.file_samples import FileSamples
from packtool.sources.files.listing import REMOTE_THREADS, Files
from packtool.sources.files.text import Malformed, lines_of, read_text, text_at_start
from packtool.sources.names import Names, NameSet
from packtool.sources.report import Report
from packtool.sources.splits import Indexed

FIELD = "text"
_SNIFFED_FILES, _AT_A_TIME = 40, 1024
_BOX_ROW = re.compile(r"^\W*(?:\S+[ \t,]+)?(?:[-+]?[\d.]+(?:e[-+]?\d+)?(?:[ \t,]+|$)){4}", re.M)


def _paths(source: FileSamples) -> Names:
    """Of each sample's file, x.txt or x.jpg.txt, or "" where it has none. OCR has x.gt.txt for x.nrm.png."""
    texts = NameSet(path for path in source.files.others if path.endswith((".txt", ".TXT")))
    paths = Names()
    for name in (source.files.names[number] for number in source.numbers.data):
        own = posixpath.splitext(name)[0]
        stems = own, name, own + ".gt", posixpath.splitext(own)[0] + ".gt"
        paths.append(next((stem + end for stem in stems for end in (".txt", ".TXT") if stem + end in texts), ""))
    return paths


def _caption(files: Files, path: str, limit_bytes: int) -> tuple[str, str]:
    """The text, and the stamp that its file had."""
    if not path:
        return "", ""
    file = files.root / path
    try:
        stamp = file.stat()[1]
        return "\n".join(lines_of(read_text(file, limit_bytes))).strip(), stamp
    except Malformed as error:
        raise error.fatal(file) from None


def _are_captions(files: Files, paths: list[str], limit_bytes: int) -> bool:
    """Rows of boxes are none, and nor are bare numbers."""
    texts = [
        text_at_start(files.root / path, min(limit_bytes, 4096)) for path in paths[:: len(paths) // _SNIFFED_FILES + 1]
    ]
    filled = [text for each in texts if (text := each.strip())]
    prose = [text for text in filled if "\0" not in text and re.search(r"[^\W\d_]", text) and not _BOX_ROW.search(text)]
    return 2 * len(prose) > len(filled)


def with_captions(whole: Indexed, report: Report) -> Indexed:
    """If at least half the images have one. Otherwise the files are reported as left out."""
    source, options = whole.samples, report.options
    if not isinstance(source, FileSamples):
        return whole
    files = source.files
    has_texts = any(path.endswith((".txt", ".TXT")) for path in files.others)
    if FIELD in source.fields or options.columns not in (None, "all") or not has_texts:
        return whole
    paths = _paths(source)
    given = list(filter(None, paths))
    if not given or 2 * len(given) < source.count or not _are_captions(files, given, options.max_label_bytes):
        return whole
    captions = Names()
    with ThreadPoolExecutor(REMOTE_THREADS, "packtool") as pool:
        read = pool.map if files.root.is_remote else map
        for first in range(0, source.count, _AT_A_TIME):
            own = [paths[index] for index in range(first, min(first + _AT_A_TIME, source.count))]
            found = read(lambda path: _caption(files, path, options.max_label_bytes), own)
            for path, (text, stamp) in zip(own, found, strict=True):
                captions.append(text)
                if path:
                    report.use((files.root / path), stamp)
    report.read_as("fields", f"{FIELD}, from the .txt file beside each image")
    if bare := [source.name(index) for index, path in enumerate(paths) if not path]:
        report.note(f"{FIELD} is empty for {counted(len(bare), 'image')} without a caption: {some(bare, 3)}.")
    return whole.with_samples(source.with_fields({FIELD: captions}))
