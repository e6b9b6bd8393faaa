"""Builds the kernel. It is optional: with no compiler, packtool installs and runs on the kernel's NumPy twin."""

import sys
from glob import glob

from setuptools import Extension, setup

# A fused multiply-add rounds once where a multiply and an add round twice, so it would make bytes depend on the CPU.
FLAGS = ["/O2", "/fp:precise"] if sys.platform == "win32" else ["-O3", "-ffp-contract=off", "-fvisibility=hidden"]

setup(
    ext_modules=[
        Extension(
            "packtool.pixels._native",
            sources=sorted(glob("packtool/pixels/native/*.c")),
            depends=sorted(glob("packtool/pixels/native/*.h")),
            define_macros=[("Py_LIMITED_API", "0x030A0000")],
            extra_compile_args=FLAGS,
            py_limited_api=True,
            optional=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
