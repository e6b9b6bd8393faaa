"""PLATFORM PREFIX OUTPUT: builds the kernel for another system with Zig, by setup.py's command. Warnings are errors.

PLATFORM is conda's name for the system, and PREFIX is a Python for it, whose headers are used.
"""

import subprocess
import sys
from pathlib import Path

from setup import zig_command

TARGETS = {
    "osx-arm64": ("darwin", "aarch64-macos"),
    "osx-64": ("darwin", "x86_64-macos"),
    "win-64": ("win32", "x86_64-windows-gnu"),
}


def main(name: str, prefix: str, output: str) -> None:
    platform, target = TARGETS[name]
    (header,) = Path(prefix, "include").rglob("Python.h")
    command = zig_command(platform, output, [header.parent], prefix)
    subprocess.run([*command, "-target", target, "-Wall", "-Wextra", "-Werror"], check=True)
    print(f"Built the kernel for {target}: {Path(output).stat().st_size:,} bytes")


if __name__ == "__main__":
    main(*sys.argv[1:])
