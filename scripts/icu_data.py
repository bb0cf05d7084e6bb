"""Cuts ICU's data library down with ICU's own tools.

Oarlock converts, normalizes and folds text, but knows no locales. Their formats, sort orders
and word breaks are three quarters of the library.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

LOCALE_ITEMS = (".res", ".brk", ".dict", "ucadata.icu")


def drop_locales(library: Path) -> None:
    """Rewrites `library`, which is named as its SONAME, such as libicudata.so.72."""
    entry = "icudt" + library.suffix.removeprefix(".")
    package = entry + sys.byteorder[0]
    # Debian puts icupkg and genccode in /usr/sbin, which is on root's path alone.
    environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin"}
    with tempfile.TemporaryDirectory() as scratch:

        def run(*command: str | Path) -> str:
            return subprocess.check_output(command, cwd=scratch, env=environment, text=True)

        # The library's one constant is a whole ICU package.
        run("objcopy", "-O", "binary", "-j", ".rodata", library, f"{package}.dat")
        items = run("icupkg", "--list", f"{package}.dat").splitlines(keepends=True)
        locales = [item for item in items if item.rstrip().endswith(LOCALE_ITEMS)]
        Path(scratch, "locales.txt").write_text("".join(locales))
        run("icupkg", "--remove", "locales.txt", f"{package}.dat")
        run("genccode", "--assembly", "gcc", "-e", entry, "-f", "data", f"{package}.dat")
        run("cc", "-shared", f"-Wl,-soname,{library.name}", "data.S", "-o", library)
