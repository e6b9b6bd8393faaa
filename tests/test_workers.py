import os

import pytest

from packtool import workers


@pytest.mark.timeout(60)
def test_a_new_interpreter_has_an_empty_stdin_and_not_the_pipe_of_its_calls():
    with workers.started(lambda tell: os.read(0, 1), 1, "") as call:
        assert [call(), call()] == [b"", b""]
