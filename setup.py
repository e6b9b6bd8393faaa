"""Builds the kernel. It is optional: with no compiler, packtool installs and runs on the kernel's NumPy twin."""

import sys
import sysconfig
from glob import glob

from setuptools import Extension, setup

# A fused multiply-add rounds once where a multiply and an add round twice, so it would make bytes depend on the CPU.
FLAGS = ["/O2", "/fp:precise"] if sys.platform == "win32" else ["-O3", "-ffp-contract=off", "-fvisibility=hidden"]

# Free-threaded Python has no stable ABI, and OpenCV has no wheel for it. No environment marker can say so.
IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
DEPENDENCIES = [
    "numpy>=1.24",
    "typer>=0.16",
    "tqdm>=4.66",
    # 2.x refuses libturbojpeg 2, which Debian 12 and Ubuntu 22.04 ship. 1.x loads both 2 and 3.
    "pyturbojpeg>=1.8.2,<2",
    "pillow>=11",
    "h5py>=3.10",
    "xxhash>=3.4",
    "isal>=1.6",
    "pyyaml>=6",
    "defusedxml>=0.7",
    "google-crc32c>=1.5",
]

setup(
    install_requires=DEPENDENCIES if IS_FREE_THREADED else [*DEPENDENCIES, "opencv-python-headless>=4.11"],
    ext_modules=[
        Extension(
            "packtool.pixels._native",
            sources=sorted(glob("packtool/pixels/native/*.c")),
            depends=sorted(glob("packtool/pixels/native/*.h")),
            define_macros=[] if IS_FREE_THREADED else [("Py_LIMITED_API", "0x030A0000")],
            libraries=[] if sys.platform == "win32" else ["m"],
            extra_compile_args=FLAGS,
            py_limited_api=not IS_FREE_THREADED,
            optional=True,
        )
    ],
    options={} if IS_FREE_THREADED else {"bdist_wheel": {"py_limited_api": "cp310"}},
)
