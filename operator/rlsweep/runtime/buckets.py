"""Reads and writes S3 and Google Cloud Storage through Arrow, for the trainer and for the SDK."""

import contextlib
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from typing import Any

from pyarrow import fs

from rlsweep.runtime.bucket_watchdog import Unreachable, watched

# How many files are transferred at once.
TRANSFERS = 8
BUFFER_BYTES = 1 << 23

# Google's C++ library reads the first two itself, and they override any endpoint that it is given.
_EMULATOR_VARIABLES = (
    "CLOUD_STORAGE_EMULATOR_ENDPOINT",
    "CLOUD_STORAGE_TESTBENCH_ENDPOINT",
    "STORAGE_EMULATOR_HOST",
)
# By endpoint and bucket.
_regions: dict[tuple[str | None, str], str] = {}


def connect(uri: str, s3_timeout: float = 10) -> Any:
    """Python cannot exit while an S3 request is being retried, so the default timeout is short."""
    scheme, _, path = uri.partition("://")
    if scheme == "gs":
        return _gcs()
    if scheme != "s3":
        return fs.FileSystem.from_uri(uri)[0]
    endpoint, bucket = _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), path.partition("/")[0]
    if (endpoint, bucket) not in _regions:
        guess = _variable("AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1"
        _regions[endpoint, bucket] = _other_region(_s3(endpoint, guess, s3_timeout), bucket) or guess
    return _s3(endpoint, _regions[endpoint, bucket], s3_timeout)


def unreachable_cure(uri: str) -> str:
    if uri.startswith("gs://"):
        names, server = [name for name in _EMULATOR_VARIABLES if os.environ.get(name)], "Google Cloud Storage"
    else:
        names = [name for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL") if os.environ.get(name)]
        server = "Amazon S3, or set AWS_ENDPOINT_URL for another server"
    if names:
        return f"check that the server at {names[0]} is running, and that the network allows traffic to it"
    return f"check that the network allows HTTPS to {server}"


def in_parallel(transfer: Callable[[Any], object], items: Iterable[Any]) -> None:
    """No transfer starts after one has failed, since each would wait for a dead server again."""
    errors: list[Exception] = []

    def unless_failed(item: Any) -> None:
        try:
            if not errors:
                transfer(item)
        except Exception as error:
            errors.append(error)

    with ThreadPoolExecutor(TRANSFERS) as pool:
        list(pool.map(unless_failed, items))
    if errors:
        raise errors[0]


@watched
def list_files(store: Any, prefix: str) -> list[str]:
    """The names of the files under `prefix`, relative to it."""
    entries = store.get_file_info(fs.FileSelector(prefix, recursive=True, allow_not_found=True))
    names = [entry.path.removeprefix(f"{prefix}/") for entry in entries if entry.is_file]
    # A key can be any text, so skip those that would point outside the destination folder.
    return [name for name in names if ".." not in name.split("/") and not name.startswith("/")]


@watched
def exists(store: Any, path: str) -> bool:
    return bool(store.get_file_info(path).is_file)


def upload(store: Any, file: Path, target: str) -> None:
    watched(_write)(store, target, file, lambda size: None)


def upload_whole(
    store: Any, file: Path, target: str, sent: Callable[[int], None] = lambda size: None
) -> None:
    """Arrow stores what it has even if an upload is interrupted, so the object is named only afterwards."""
    watched(_write_and_rename)(store, target, file, sent)


@watched
def download(store: Any, source: str, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with store.open_input_stream(source, compression=None) as stream, file.open("wb") as sink:
        shutil.copyfileobj(stream, sink, BUFFER_BYTES)


@watched
def delete_folder(store: Any, path: str, first: str | None = None) -> None:
    """Delete the folder if it exists, beginning with its file named `first`."""
    if first:
        with contextlib.suppress(FileNotFoundError):
            store.delete_file(f"{path}/{first}")
    if store.type_name == "gcs":
        # Its delete_dir fails unless the folder has a marker object, and ours have none.
        store.delete_dir_contents(path, missing_dir_ok=True)
    elif store.get_file_info(path).type == fs.FileType.Directory:
        store.delete_dir(path)


def _write(store: Any, target: str, file: Path, sent: Callable[[int], None]) -> None:
    with file.open("rb") as source, store.open_output_stream(target, compression=None) as sink:
        while chunk := source.read(BUFFER_BYTES):
            sink.write(chunk)
            sent(len(chunk))


def _write_and_rename(store: Any, target: str, file: Path, sent: Callable[[int], None]) -> None:
    draft = f"{target}.{uuid.uuid4().hex[:8]}.draft"
    try:
        _write(store, draft, file, sent)
        store.move(draft, target)
    except BaseException:
        with contextlib.suppress(OSError):
            store.delete_file(draft)
        raise


def _gcs() -> Any:
    options: dict[str, Any] = {}
    if emulator := _variable(*_EMULATOR_VARIABLES):
        scheme, _, address = emulator.rstrip("/").rpartition("://")
        options = {"anonymous": True, "scheme": scheme or "http", "endpoint_override": address}
    # The default is 15 minutes.
    return fs.GcsFileSystem(retry_time_limit=timedelta(seconds=15), **options)


def _s3(endpoint: str | None, region: str, timeout: float) -> Any:
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region,
        connect_timeout=5,
        request_timeout=timeout,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=4),
        # Uploads a small file in one request instead of the three of a multipart upload.
        allow_delayed_open=True,
    )


def _other_region(store: Any, bucket: str) -> str | None:
    """Arrow does not follow S3's redirect, but its error names the bucket's region.

    Its resolve_s3_region would ask Amazon even when the bucket is on another server.
    """
    try:
        exists(store, bucket)
    except Unreachable:
        raise
    except OSError as error:
        # Other errors do not matter here: credentials for one prefix may not ask about the whole bucket.
        if found := re.search(r"the bucket is located in '([\w-]+)'", str(error)):
            return found[1]
    return None


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)
