"""A job's settings, from Python values and a job file, as arguments of `oarlock train`."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from oarlock import _core
from oarlock.errors import InvalidArgumentError
from oarlock.paths import PathLike, absolute

Sections: TypeAlias = dict[str, dict[str, Any]]

_PATH_KEYS = frozenset(_core.path_keys())


def _plain(value: object) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise InvalidArgumentError(f"{value!r} cannot be a job's setting")


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=_plain)


def is_bucketized(settings: Mapping[str, Any]) -> bool:
    """Whether an entry of data.dense with these settings becomes a sparse feature."""
    implied = "bucketize" if settings.keys() & {"buckets", "boundaries"} else ""
    return bool(settings.get("transform", implied) == "bucketize")


def _bucketized(data: Mapping[str, Any], job: PathLike | None) -> list[str]:
    """The names in data.dense that the job turns into sparse features."""
    if "dense" not in data:
        return [] if job is None else _core.job_buckets(job)
    entries = data["dense"] if isinstance(data["dense"], list | tuple) else [data["dense"]]
    maps = [entry for entry in entries if isinstance(entry, Mapping)]
    return [str(each.get("name", each.get("column"))) for each in maps if is_bucketized(each)]


def _with_absolute_paths(key: str, value: Any) -> Any:
    """`key` is the place of `value` in the job, such as "data.sparse"."""
    if isinstance(value, Mapping):
        return {name: _with_absolute_paths(f"{key}.{name}", each) for name, each in value.items()}
    if key in _PATH_KEYS and isinstance(value, str | os.PathLike):
        # An empty path stays, to be refused.
        return absolute(value) if value else value
    if isinstance(value, list | tuple) or (key in _PATH_KEYS and isinstance(value, Iterable)):
        return [_with_absolute_paths(key, each) for each in value]
    return value


def data_section(
    data: Mapping[str, Any], job: PathLike | None, defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """`data` with those `defaults` that it and the job file lack."""
    in_file = [] if job is None else _core.job_keys(job)
    section = {key: value for key, value in defaults.items() if f"data.{key}" not in in_file}
    if "sparse" in section:
        taken = {name.lower() for name in _bucketized(data, job)}
        section["sparse"] = [
            each for each in section["sparse"] if each["name"].lower() not in taken
        ]
    return {**section, **data}


def job_arguments(job: PathLike | None, sections: Sections, scratch: Path) -> list[str]:
    """With no job file, writes one in `scratch`, as a flag cannot hold a long list of files."""
    sections = {name: _with_absolute_paths(name, each) for name, each in sections.items()}
    if job is None:
        file = scratch / "settings"
        file.write_bytes(os.fsencode(as_json(sections)))
        return [str(file)]
    arguments = [str(Path(job).absolute())]
    for section, settings in sections.items():
        for key, value in settings.items():
            arguments += ["--set", f"{section}.{key}={as_json(value)}"]
    return arguments
