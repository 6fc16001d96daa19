"""Packs a folder of the user's code into an archive that fits in a ConfigMap."""

import gzip
import io
import os
import subprocess
import tarfile
from pathlib import Path

from rlsweep.api.loading import BadInput
from rlsweep.runtime.trial_files import MANIFEST

# A ConfigMap holds 1 MiB, and its key takes some of that.
_PACKED_BYTES = 2**20 - 1024
# A folder larger than this will not compress enough to fit, so it is not read.
_UNPACKED_BYTES = 64 * 2**20
# A folder with one of these is a virtual environment, a run folder or a pulled checkpoint.
_NOT_CODE = ("pyvenv.cfg", "conda-meta", ".run.lock", MANIFEST)
_REPORT_MARK = b'name="generator" content="rlsweep"'


def check_code_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise BadInput(f"--code {folder} is not a folder; give the folder that holds your modules")


def pack(folder: Path) -> bytes:
    """The folder's code as a .tar.gz. The same files always give the same bytes."""
    check_code_folder(folder)
    try:
        sizes = {file: file.stat().st_size for file in code_files(folder)}
        if not sizes:
            raise BadInput(f"--code {folder} holds no files; give the folder that holds your modules")
        packed = _archive(folder, list(sizes)) if sum(sizes.values()) <= _UNPACKED_BYTES else None
    except OSError as error:
        raise BadInput(f"--code: {error.filename} cannot be read: {error.strerror}") from None
    if packed is None or len(packed) > _PACKED_BYTES:
        largest = sorted(sizes, key=lambda file: -sizes[file])[:3]
        named = ", ".join(f"{file.relative_to(folder)} ({sizes[file] // 1024:,} KiB)" for file in largest)
        raise BadInput(
            f"--code {folder} exceeds a ConfigMap's 1 MiB when compressed; the largest files are {named}; "
            "move the data out of the folder, list it in .gitignore, or build it into trainer.image"
        )
    return packed


def code_files(folder: Path) -> list[Path]:
    """Every file except git-ignored ones, hidden ones (.env may hold secrets) and rlsweep's own output."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if _may_hold_code(Path(parent, name))]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    ignored = _ignored(folder)
    return sorted(
        file
        for file in files
        if file.is_file() and ignored.isdisjoint([file, *file.parents]) and not _is_report(file)
    )


def _may_hold_code(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in ("__pycache__", "node_modules"):
        return False
    return not any((folder / sign).exists() for sign in _NOT_CODE)


def _ignored(folder: Path) -> set[Path]:
    command = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    try:
        listed = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return set()
    # If git ignores the whole folder, pack it anyway, because the user asked for it.
    return {folder / os.fsdecode(name) for name in listed.split(b"\0")} - {folder}


def _is_report(file: Path) -> bool:
    if file.suffix != ".html":
        return False
    with file.open("rb") as page:
        return _REPORT_MARK in page.read(512)


def _archive(folder: Path, files: list[Path]) -> bytes:
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as archive:
        for file in files:
            content = file.read_bytes()
            member = tarfile.TarInfo(file.relative_to(folder).as_posix())
            member.size, member.mode = len(content), 0o755 if file.stat().st_mode & 0o100 else 0o644
            archive.addfile(member, io.BytesIO(content))
    return gzip.compress(plain.getvalue(), mtime=0)
