"""Builds the kernel, without which there is no install. Zig is fetched on Windows, and where no compiler works."""

import functools
import os
import subprocess
import sys
import sysconfig
import tempfile
from glob import glob
from pathlib import Path

from setuptools import Distribution, Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError, PlatformError

SOURCES = sorted(glob("packtool/kernel/native/*.c"))
# A fused multiply-add rounds once where a multiply and an add round twice, so it would make bytes depend on the CPU.
FLAGS = ["-O3", "-ffp-contract=off", "-fvisibility=hidden"]
# Zig builds for the CPU that it runs on unless told otherwise, and a wheel may be used on another.
ZIG_FLAGS = ["-shared", "-fPIC", "-mcpu=baseline", "-s", *FLAGS]
ZIG_SYSTEM_FLAGS = {
    "linux": ["-lm", "--rtlib=none"],  # or Zig's own memcpy and memset take the place of the system's faster ones
    "darwin": ["-undefined", "dynamic_lookup"],
}

# Free-threaded Python has no stable ABI, and OpenCV has no wheel for it. No environment marker can say so.
IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
MACROS = [("Py_GIL_DISABLED", "1")] if IS_FREE_THREADED else [("Py_LIMITED_API", "0x030A0000")]
WINDOWS_LIBRARY = f"python3{sys.version_info.minor}t" if IS_FREE_THREADED else "python3"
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
    "ftfy>=6.2",
    "google-crc32c>=1.5",
    "cloudpickle>=3",
    *([] if IS_FREE_THREADED else ["opencv-python-headless>=4.11"]),
]


def has_a_compiler():
    """Whether setuptools can build a small extension. A compiler without the C library's headers can't."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "probe.c")
        source.write_text("#include <stdlib.h>\nvoid *PyInit_probe(void) { return malloc(1); }\n")
        command = build_ext(Distribution({"ext_modules": [Extension("probe", [str(source)])]}))
        command.build_lib = command.build_temp = folder
        try:
            command.ensure_finalized()
            command.run()
        except (BaseError, CCompilerError):
            return False
    return True


@functools.cache
def uses_zig():
    """Always on Windows: the vector paths need GCC or Clang, so Microsoft's compiler would leave them out."""
    return sys.platform == "win32" or not has_a_compiler()


def zig_command(platform, target, include_folders, prefix):
    """`platform` and `prefix` are sys.platform and sys.base_prefix of the Python that will load it."""
    command = [sys.executable, "-m", "ziglang", "cc", *ZIG_FLAGS, *SOURCES, "-o", target]
    command += [f"-D{name}={value}" for name, value in MACROS]
    command += [f"-I{folder}" for folder in include_folders]
    if platform == "win32":
        command += ["-L", os.path.join(prefix, "libs"), f"-l{WINDOWS_LIBRARY}"]
    return [*command, *ZIG_SYSTEM_FLAGS.get(platform, [])]


class BuildKernel(build_ext):
    def build_extension(self, extension):
        if not any(Path(folder, "Python.h").is_file() for folder in self.include_dirs):
            raise PlatformError(
                f"packtool's kernel needs Python's headers, and {sysconfig.get_path('include')} has no Python.h. "
                "Install them (python3-dev on Debian and Ubuntu, python3-devel on Fedora), and then packtool again."
            )
        if uses_zig():
            self.build_with_zig(extension)
        else:
            super().build_extension(extension)

    def build_with_zig(self, extension):
        target = self.get_ext_fullpath(extension.name)
        self.mkpath(os.path.dirname(target))
        with tempfile.TemporaryDirectory() as folder:  # on Windows, Zig writes an import library beside the module
            built = os.path.join(folder, os.path.basename(target))
            command = zig_command(sys.platform, built, self.include_dirs, sys.base_prefix)
            caches = {"ZIG_GLOBAL_CACHE_DIR": folder, "ZIG_LOCAL_CACHE_DIR": folder}
            if subprocess.run(command, env=os.environ | caches).returncode:
                raise PlatformError(
                    "packtool's kernel needs a C compiler. None works here, and the package ziglang could not stand "
                    "in. Install gcc and libc6-dev on Linux, or Xcode's command line tools on macOS, or with "
                    "--no-build-isolation, ziglang. Then install packtool again."
                )
            self.copy_file(built, target)


if __name__ == "__main__":  # scripts import this file for its flags and lists
    setup(
        setup_requires=["ziglang>=0.17,<0.18"] if uses_zig() else [],
        cmdclass={"build_ext": BuildKernel},
        install_requires=DEPENDENCIES,
        ext_modules=[
            Extension(
                "packtool.kernel._native",
                sources=SOURCES,
                depends=sorted(glob("packtool/kernel/native/*.h")),
                define_macros=MACROS,
                libraries=["m"],
                extra_compile_args=FLAGS,
                py_limited_api=not IS_FREE_THREADED,
            )
        ],
        options={} if IS_FREE_THREADED else {"bdist_wheel": {"py_limited_api": "cp310"}},
    )
