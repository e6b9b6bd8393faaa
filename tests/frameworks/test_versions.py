import importlib.util

import pytest

from packtool.extras import FLOORS
from tests.making import python


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "version"),
    [("transformers", "5.24.1"), ("accelerate", "1.9.0"), ("keras", "3.4.1"), ("torch", "2.2.2+cpu")],
)
def test_an_adapter_refuses_a_release_that_is_too_old_as_it_is_imported(library, version):
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is not installed")
    code = f"import sys, {library}; sys.modules[{library!r}].__version__ = {version!r}; import packtool.{library}"
    done = python("-c", code, check=False, env={"KERAS_BACKEND": "torch"})
    assert f"packtool needs {library} {FLOORS[library]} or later, and this is {version}" in done.stderr
