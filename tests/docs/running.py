"""python -m tests.docs.running PAGE [NEED] runs a page's examples in order, in the working folder.

A block with a title is saved under that name, for a later command. Those after `<!-- needs: WORD -->` run
only for that word, and by themselves.
"""

import contextlib
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.making import ROOT, python

_FENCE = re.compile(r'(?:<!-- needs: (\w+) -->\n)?```(\w*)(?: title="(.*?)")?\n(.*?)```', re.S)
_SMALLER = {"EPOCHS": 1, "FOLDS": 2, "SIDE": 128}  # for the constants at the top of a script


class Block(NamedTuple):
    need: str
    language: str
    title: str
    code: str


def blocks(page):
    return [Block(*found) for found in _FENCE.findall(page.read_text(encoding="utf-8"))]


def _smaller(code):
    return re.sub(
        rf"^({'|'.join(_SMALLER)}) = \d+$", lambda found: f"{found[1]} = {_SMALLER[found[1]]}", code, flags=re.M
    )


def run_command(line, in_background=None):
    """Gives what it printed."""
    program, *words = shlex.split(line, comments=True)
    if words[-2:-1] == [">"]:
        Path(words[-1]).write_text(run_command(shlex.join([program, *words[:-2]])))
        return ""
    if words[-1:] == ["&"]:
        in_background.callback(in_background.enter_context(subprocess.Popen([sys.executable, *words[:-1]])).kill)
        return ""
    if program == "torchrun":
        from tests.torch.test_training import torchrun

        with open(words[-1], "a") as script:
            script.write("from examples.gloo import let_gloo_finish\nlet_gloo_finish()\n")
        return torchrun(words[1], words[-1], cwd=None).stdout
    if program == "curl":
        return subprocess.check_output([program, *words], text=True)
    if program == "pip" or (ROOT / program).is_file():  # these install, so .ci/run is what runs them
        return ""
    return python(*{"python": [], "packtool": ["-m", "packtool"]}[program], *words, cwd=None).stdout


def run_page(page, need=""):
    """Gives the names that its Python defined."""
    names = {"__name__": "example"}
    with contextlib.ExitStack() as in_background:
        for block in (each for each in blocks(page) if each.need == need):
            if block.title:
                Path(block.title).write_text(_smaller(block.code))
            elif block.language == "python":
                exec(compile(_smaller(block.code), page.name, "exec"), names)
            elif block.language == "sh":
                for line in block.code.splitlines():
                    print(run_command(line, in_background), end="")
    return names


if __name__ == "__main__":
    run_page(Path(sys.argv[1]), *sys.argv[2:])
