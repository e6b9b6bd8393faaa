"""Marks for the tests that need what only some systems have."""

import sys

import pytest

IS_WINDOWS = sys.platform == "win32"


def linux_only(needs):
    return pytest.mark.skipif(sys.platform != "linux", reason=f"it needs Linux, for {needs}")


def posix_only(needs):
    return pytest.mark.skipif(IS_WINDOWS, reason=f"it needs POSIX, for {needs}")


def limited(**limits):
    """For preexec_fn: `limited(NOFILE=256)` sets RLIMIT_NOFILE."""
    import resource

    def apply():
        for name, value in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))

    return apply
