"""A job's settings, from Python values and a job file, as arguments of `oarlock train`."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from oarlock import _core
from oarlock.errors import InvalidArgumentError
from oarlock.paths import PathLike

Sections: TypeAlias = dict[str, dict[str, Any]]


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


def _absolute(path: PathLike) -> PathLike:
    # An empty path stays, to be refused.
    return path if not path or str(path).startswith("s3://") else Path(path).absolute()


def with_absolute_start(settings: Any) -> Any:
    """The train section or a feature, with its `init_from` made absolute."""
    if not isinstance(settings, Mapping) or not settings.get("init_from"):
        return settings
    return {**settings, "init_from": _absolute(settings["init_from"])}


def data_section(
    data: Mapping[str, Any], job: PathLike | None, defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """`data` with absolute paths, and with those `defaults` that it and the job file lack."""
    in_file = [] if job is None else _core.job_keys(job)
    section = {key: value for key, value in defaults.items() if f"data.{key}" not in in_file}
    if "sparse" in section:
        taken = {name.lower() for name in _bucketized(data, job)}
        section["sparse"] = [
            each for each in section["sparse"] if each["name"].lower() not in taken
        ]
    section |= data
    for key in ("train", "eval", "exclude"):
        if (entries := section.get(key)) is not None:
            paths = [entries] if isinstance(entries, str | os.PathLike) else entries
            section[key] = [_absolute(path) for path in paths]
    if isinstance(section.get("sparse"), list | tuple):
        section["sparse"] = [with_absolute_start(each) for each in section["sparse"]]
    return section


def job_arguments(job: PathLike | None, sections: Sections, scratch: Path) -> list[str]:
    """With no job file, writes one in `scratch`, as a flag cannot hold a long list of files."""
    if job is None:
        file = scratch / "settings"
        file.write_bytes(os.fsencode(as_json(sections)))
        return [str(file)]
    arguments = [str(Path(job).absolute())]
    for section, settings in sections.items():
        for key, value in settings.items():
            arguments += ["--set", f"{section}.{key}={as_json(value)}"]
    return arguments
