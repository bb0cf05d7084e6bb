"""What a GPU check leaves behind: a folder of logs, and one archive of them."""

import io
import os
import shutil
import tarfile
import time
from pathlib import Path

from gpu_stage import Stage

TOP_FOLDER = "gpu-check"
TABLE = "results.txt"
# Before compression, so that the archive is under 16 MiB whatever the logs hold.
MOST_BYTES = 15 << 20
HEADER_BYTES = 4 * tarfile.BLOCKSIZE
CUT = b"\n[The middle of this file was cut, to keep the archive small.]\n"
STAGE_FILES = (".log", ".xml", ".jsonl")
JOBS = ".jobs"


def is_job_record(file: Path) -> bool:
    """Data, checkpoints and rejected rows are not."""
    return file.suffix == ".log" or file.name in ("summary.json", "metrics.jsonl", "trace.json")


def both_ends(file: Path, most_bytes: int) -> bytes:
    with file.open("rb") as stream:
        if file.stat().st_size <= most_bytes:
            return stream.read(most_bytes)
        half = max(0, most_bytes - len(CUT)) // 2
        head = stream.read(half)
        stream.seek(-half, os.SEEK_END)
        return head + CUT + stream.read(half)


class Logs:
    """Only this check's files go into the archive, whatever else is in the folder."""

    def __init__(self, folder: Path, archive: Path) -> None:
        self.folder, self.archive = folder, archive
        self.stages: list[Stage] = []
        for each in (folder, archive.parent):
            each.mkdir(parents=True, exist_ok=True)

    def begin(self, name: str, limit_seconds: float) -> Stage:
        """A report from an earlier check must not be taken for this one's."""
        stage = Stage(name, self.folder, limit_seconds)
        for suffix in STAGE_FILES:
            stage.file(suffix).unlink(missing_ok=True)
        shutil.rmtree(stage.file(JOBS), ignore_errors=True)
        self.stages.append(stage)
        return stage

    def keep_jobs(self, stage: Stage, scratch: Path) -> None:
        """Copies the logs and summaries of the jobs that the stage ran under `scratch`."""
        for folder, _, names in os.walk(scratch):
            for file in (Path(folder, name) for name in names):
                if is_job_record(file) and file.is_file():
                    target = stage.file(JOBS) / file.relative_to(scratch)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(both_ends(file, MOST_BYTES))

    def files(self) -> list[Path]:
        found = [self.folder / TABLE]
        for stage in self.stages:
            found += [*map(stage.file, STAGE_FILES), *stage.file(JOBS).rglob("*")]
        return [file for file in found if file.is_file()]

    def save(self, table: str) -> None:
        """Replaces the archive in one step, so that a check which is killed leaves a whole one."""
        (self.folder / TABLE).write_text(table + "\n")
        unfinished = self.archive.with_name(self.archive.name + ".part")
        # The small files come first, and leave what they do not need of their shares to the large.
        files = sorted(self.files(), key=lambda file: file.stat().st_size)
        bytes_left = MOST_BYTES - HEADER_BYTES * len(files)
        with tarfile.open(unfinished, "w:gz", compresslevel=3) as tar:
            for number, file in enumerate(files):
                content = both_ends(file, bytes_left // (len(files) - number))
                bytes_left -= len(content)
                member = tarfile.TarInfo(f"{TOP_FOLDER}/{file.relative_to(self.folder)}")
                member.size, member.mtime = len(content), int(time.time())
                tar.addfile(member, io.BytesIO(content))
        unfinished.replace(self.archive)
