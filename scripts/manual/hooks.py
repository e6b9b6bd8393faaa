"""A hook for MkDocs: the README is the site's first page, and the changelog and the licence are in it too."""

from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files


def on_files(files: Files, config: Any) -> Files:
    for name in ("README.md", "CHANGELOG.md", "LICENSE"):
        text = Path(config.config_file_path).with_name(name).read_text(encoding="utf-8")
        files.append(File.generated(config, name, content=text.replace("](docs/", "](")))
    return files
