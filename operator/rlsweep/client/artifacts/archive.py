"""Copies files out of a sweep's folder as a tar archive, copies code onto a claim, and removes a folder.

The pod that reads a claim runs this file's source in any image with Python, so it must not import rlsweep.
"""

import hashlib
import os
import shutil
import sys
import tarfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

# Sent last, so that an archive that was cut off between two files is not mistaken for a complete one.
END = ".rlsweep-end"
HAS, RECEIVE, REMOVE = "--has", "--receive", "--remove"
_HEARTBEAT = Path("/dev/shm/alive")
_IDLE_SECONDS = 60


def matching_files(root: Path, patterns: Sequence[str]) -> Iterator[Path]:
    """The files that match or are in a matching folder, except links that point outside `root`."""
    for pattern in patterns:
        for match in sorted(root.glob(pattern)):
            yield from _files_in(match, root.resolve(), ())


def _files_in(path: Path, root: Path, above: Sequence[Path]) -> Iterator[Path]:
    """A link such as `latest` is followed, unless it leads back to a folder that holds it."""
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(root) or (above and above[-1].is_relative_to(real)) or real in above:
        return
    if path.is_file():
        yield path
    elif path.is_dir():
        for inner in sorted(path.glob("*")):
            yield from _files_in(inner, root, (*above, real))


def stays_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts and "\\" not in name


def unpack(archive: Path, target: Path) -> None:
    """Write the archive's regular files into `target`. Links are skipped, so none can point outside it."""
    with tarfile.open(archive) as source:
        for member in source:
            if member.isfile() and stays_inside(member.name) and (content := source.extractfile(member)):
                path = target / member.name
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
                if member.mode & 0o100:
                    path.chmod(path.stat().st_mode | 0o111)


def send(root: Path, patterns: Sequence[str]) -> None:
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", dereference=True, bufsize=1 << 16) as archive:
        for path in matching_files(root, patterns):
            try:
                archive.add(path, path.relative_to(root).as_posix())
            except FileNotFoundError:
                # An incomplete checkpoint is worse than none.
                sys.exit(f"{path.name} was deleted mid-download because a newer one was saved; try again")
        archive.addfile(tarfile.TarInfo(END))


def receive(root: Path, target: Path, size: int, expected: str) -> None:
    """Store that many bytes of standard input. A failure is told only after they have all been sent."""
    digest, draft = hashlib.sha256(), target.with_name(f".draft-{os.urandom(4).hex()}")
    chunks = _read(size)
    try:
        os.umask(0)
        for folder in (target.parent.parent, target.parent):
            # Whoever can make a sweep's folder can add code too.
            folder.mkdir(root.stat().st_mode & 0o7777 | 0o755, exist_ok=True)
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o644)) as file:
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
            file.flush()
            os.fsync(file.fileno())
        if digest.hexdigest() != expected:
            sys.exit("the upload was cut short; try again")
        draft.replace(target)
    except OSError as error:
        sum(map(len, chunks))
        sys.exit(f"{error.strerror}; the claim needs room for it, and must be writable by user {os.getuid()}")
    finally:
        if draft.exists():
            draft.unlink()


def remove(folder: str) -> None:
    """Links are removed, and never followed."""
    try:
        if os.path.lexists(folder):
            shutil.rmtree(folder)
    except OSError as error:
        sys.exit(f"user {os.getuid()} cannot remove {error.filename}: {error.strerror or error}")


def _read(size: int) -> Iterator[bytes]:
    while size and (chunk := sys.stdin.buffer.read(min(size, 1 << 18))):
        size -= len(chunk)
        yield chunk


def _wait_until_unused() -> None:
    """Keep the pod running only while it is in use, even if the command that created it is killed."""
    _HEARTBEAT.touch()
    while time.time() - _HEARTBEAT.stat().st_mtime < _IDLE_SECONDS:
        time.sleep(1)


def _send_heartbeats() -> None:
    while True:
        os.utime(_HEARTBEAT)
        time.sleep(5)


if __name__ == "__main__":
    if sys.argv[1:]:
        _HEARTBEAT.touch()
        threading.Thread(target=_send_heartbeats, daemon=True).start()
        if sys.argv[1] == HAS:
            print("yes" * os.path.isfile(sys.argv[2]), end="")
        elif sys.argv[1] == REMOVE:
            remove(sys.argv[2])
        elif sys.argv[1] == RECEIVE:
            receive(Path(sys.argv[2]).parents[2], Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
        else:
            send(Path(sys.argv[1]), sys.argv[2:])
    else:
        _wait_until_unused()
