"""Reads from S3 or Google Cloud Storage, with this machine's own credentials."""

import contextlib
import fnmatch
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from rlsweep.api.loading import BadInput
from rlsweep.client.artifacts.archive import stays_inside
from rlsweep.client.extras import require


@contextlib.contextmanager
def from_bucket(folder: str, patterns: Sequence[str]) -> Iterator[Path]:
    require("reading a bucket", "analysis", "pyarrow")
    from rlsweep.runtime import buckets
    from rlsweep.runtime.bucket_watchdog import Unreachable

    root = folder.partition("://")[2]
    # List only the prefix that all the patterns share: a trial's folder, or else the sweep's.
    firsts = {pattern.partition("/")[0] for pattern in patterns}
    start = f"{min(firsts)}/" if len(firsts) == 1 and not re.search(r"[*?\[]", min(firsts)) else ""
    with tempfile.TemporaryDirectory(prefix="rlsweep-") as scratch:
        try:
            store = buckets.connect(folder)
            names = [start + name for name in buckets.list_files(store, f"{root}/{start}".rstrip("/"))]
            wanted = [n for n in names if stays_inside(n) and any(_matches(n, each) for each in patterns)]
            buckets.in_parallel(lambda n: buckets.download(store, f"{root}/{n}", Path(scratch, n)), wanted)
        except Unreachable as error:
            raise BadInput(f"cannot reach {folder}: {error}; {buckets.unreachable_cure(folder)}") from None
        except (OSError, ValueError) as error:
            endpoint = " and, for S3 outside AWS, AWS_ENDPOINT_URL" if folder.startswith("s3://") else ""
            cure = f"set credentials that may read it{endpoint}"
            raise BadInput(f"cannot read {folder}: {error}; {cure}") from None
        yield Path(scratch)


def _matches(name: str, pattern: str) -> bool:
    parts, wanted = name.split("/"), pattern.split("/")
    if "**" in wanted:
        # It stands for any number of folders.
        at = wanted.index("**")
        parts, wanted = parts[:at] + parts[at:][at + 1 - len(wanted) :], wanted[:at] + wanted[at + 1 :]
    return len(parts) >= len(wanted) and all(map(fnmatch.fnmatchcase, parts, wanted))
