# SPDX-License-Identifier: MIT
"""What pip calls (PEP 517): runs `make python`, and packs that as a wheel."""

import base64
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
OLDEST = (3, 11)  # Py_LIMITED_API in src/binding.h


class UnsupportedOperation(Exception):
    """Tells a front end to build the wheel straight from the checkout."""


def _has_header(name: str) -> bool:
    compiler = shlex.split(os.environ.get("CC", "cc"))
    if not shutil.which(compiler[0]):
        sys.exit(f"marklock needs a C compiler, and found no {compiler[0]}")
    return not subprocess.run(
        [*compiler, "-E", "-x", "c", "-"],
        input=f"#include <{name}>\n".encode(),
        capture_output=True,
    ).returncode


def _check_system() -> None:
    if sys.platform != "linux" or sys.version_info < OLDEST:
        sys.exit("marklock needs Linux, and Python %d.%d or later" % OLDEST)
    if not (TOP / "lib/include/marklock.h").exists():
        sys.exit("lib/python builds only inside a checkout of marklock")
    if not shutil.which("make"):
        sys.exit("marklock needs GNU make")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        sys.exit("marklock needs Python.h, which Debian has in python3-dev")


def _make(build: str) -> None:
    command = [
        "make", "-C", str(TOP), f"-j{len(os.sched_getaffinity(0))}", "python",
        f"BUILD={build}", f"PYTHON_INCLUDE={sysconfig.get_path('include')}",
        # These would install system packages.
        "--assume-old=need-build", "--assume-old=need-python",
    ]
    if not _has_header("sys/sdt.h"):
        print("No <sys/sdt.h>: building without probes and counters.")
        flags = os.environ.get("CPPFLAGS", "")
        command += [f"CPPFLAGS={flags} -DML_UNCOUNTED", "ML_WARNINGS="]
    subprocess.run(command, check=True, env={**os.environ, "MAKEFLAGS": ""})


def _version() -> str:
    makefile = (TOP / "Makefile").read_text()
    return str(re.findall(r"^VERSION := (\S+)$", makefile, re.MULTILINE)[0])


def _record(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest())
    return f"{name},sha256={digest.decode().rstrip('=')},{len(data)}\n"


def build_wheel(
    wheel_directory: str,
    config_settings: object = None,
    metadata_directory: str | None = None,
) -> str:
    _check_system()
    with tempfile.TemporaryDirectory() as build:
        _make(build)
        files = {
            f"marklock/{path.name}": path.read_bytes()
            for path in sorted(Path(build, "python/marklock").iterdir())
        }

    version = _version()
    platform = re.sub(r"[-.]", "_", sysconfig.get_platform())
    tag = "cp%d%d-abi3-%s" % (*OLDEST, platform)
    info = f"marklock-{version}.dist-info"
    files[f"{info}/LICENSE"] = (TOP / "LICENSES/MIT").read_bytes()
    files[f"{info}/METADATA"] = (
        "Metadata-Version: 2.1\n"
        "Name: marklock\n"
        f"Version: {version}\n"
        "Summary: Locks for multiprocessing that survive a holder's death\n"
        "License: MIT\n"
        "Requires-Python: >=%d.%d\n" % OLDEST
    ).encode()
    files[f"{info}/WHEEL"] = (
        "Wheel-Version: 1.0\n"
        "Generator: marklock\n"
        "Root-Is-Purelib: false\n"
        f"Tag: {tag}\n"
    ).encode()
    records = "".join(_record(*file) for file in files.items())
    files[f"{info}/RECORD"] = f"{records}{info}/RECORD,,\n".encode()

    name = f"marklock-{version}-{tag}.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w") as wheel:
        for path, data in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("the source of this package is all of marklock")
