"""Users' paths, and where the package keeps the parts that are not Python."""

import os
from pathlib import Path
from typing import TypeAlias

from oarlock import _core

PathLike: TypeAlias = str | os.PathLike[str]

_PACKAGE = Path(_core.__file__).absolute().parent
PROGRAM = _PACKAGE / "bin" / "oarlock"
LIBRARIES = _PACKAGE / "lib"


def absolute(path: PathLike) -> str:
    """The path as an argument of the command. An s3:// address stays as it is."""
    text = os.fspath(path)
    return text if text.startswith("s3://") else str(Path(text).absolute())
