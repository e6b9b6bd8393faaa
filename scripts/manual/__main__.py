"""python -m scripts.manual [FOLDER] writes the reference's pages, by default into docs/reference."""

import os
import sys
from pathlib import Path

from scripts.manual.reference import PAGES

NOTICE = "<!-- Made from the code by `python -m scripts.manual`. Change the docstrings, and not this file. -->"

os.environ.update(KERAS_BACKEND="torch", NO_ALBUMENTATIONS_UPDATE="1")
folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "docs/reference"
for name, paragraphs in PAGES.items():
    (folder / name).write_text("\n\n".join([*paragraphs(), NOTICE]) + "\n", encoding="utf-8")
