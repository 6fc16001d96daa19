"""A folder of the user's code: its hash, its commit, and the archive that is sent to a cluster."""

import gzip
import io
import tarfile
import zlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from rlsweep.api.loading import BadInput
from rlsweep.runtime.git_state import git_state
from rlsweep.runtime.standalone.code_files import MAX_BYTES, code_files, code_hash, hashes_of

# A ConfigMap holds 1 MiB, and its key takes some of that.
_CONFIG_MAP_BYTES = 2**20 - 1024
# A folder larger than this will not compress enough to fit.
_SMALL_BYTES = 16 * 2**20


def check_code_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise BadInput(f"--code {folder} is not a folder; give the folder that holds your modules")


class CodeFolder:
    def __init__(self, folder: Path) -> None:
        check_code_folder(folder)
        self.folder = folder
        try:
            self._sizes = {file: file.stat().st_size for file in sorted(code_files(folder))}
            self.size = sum(self._sizes.values())
            if not self._sizes:
                raise BadInput(f"--code {folder} holds no files; give the folder that holds your modules")
            if self.size > MAX_BYTES:
                raise self.refusal("is over 1 GiB", "put it on a volume, or build it into trainer.image")
            hashes = hashes_of(folder, list(self._sizes))
        except OSError as error:
            raise _unreadable(error) from None
        self.hash = code_hash(hashes)
        commit, dirty = git_state(folder, hashes)
        # The fields of trainer.code that say what it is.
        self.fields: dict[str, Any] = {"hash": self.hash} | (
            {"gitCommit": commit, "gitDirty": dirty} if commit else {}
        )

    def refusal(self, problem: str, cure: str) -> BadInput:
        largest = sorted(self._sizes.items(), key=lambda item: -item[1])[:3]
        named = ", ".join(f"{file.relative_to(self.folder)} ({size // 1024:,} KiB)" for file, size in largest)
        return BadInput(
            f"--code {self.folder} {problem}; the largest files are {named}; "
            f"list any that the trials do not need in .gitignore, or else {cure}"
        )

    @cached_property
    def small_archive(self) -> bytes | None:
        """The archive, if it fits in a ConfigMap."""
        if self.size > 4 * _SMALL_BYTES or (self.size > _SMALL_BYTES and not self._compresses):
            return None
        self.pack(packed := io.BytesIO())
        return packed.getvalue() if packed.tell() <= _CONFIG_MAP_BYTES else None

    def pack(self, target: IO[bytes], packed: Callable[[int], None] = lambda size: None) -> None:
        """Write a .tar.gz. The same files always give the same bytes."""
        level = 9 if self.size <= 4 * _SMALL_BYTES and self._compresses else 1 if self._compresses else 0
        with (
            gzip.GzipFile("", "wb", level, target, mtime=0) as compressed,
            tarfile.open(fileobj=compressed, mode="w") as archive,
        ):
            for file, size in self._sizes.items():
                member = tarfile.TarInfo(file.relative_to(self.folder).as_posix())
                try:
                    status, content = file.stat(), file.open("rb")
                except OSError as error:
                    raise _unreadable(error) from None
                member.size, member.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
                with content:
                    archive.addfile(member, content)
                packed(size)

    @cached_property
    def _compresses(self) -> bool:
        """Weights and videos do not, and trying would take longer than sending them."""
        largest = max(self._sizes, key=lambda file: self._sizes[file])
        if self.size <= _SMALL_BYTES // 4 or self._sizes[largest] < _CONFIG_MAP_BYTES:
            return True
        with largest.open("rb") as content:
            content.seek(self._sizes[largest] // 2)
            sample = content.read(1 << 18)
        return len(zlib.compress(sample, 1)) < 0.9 * len(sample)


def _unreadable(error: OSError) -> BadInput:
    return BadInput(f"--code: {error.filename} cannot be read: {error.strerror}")
