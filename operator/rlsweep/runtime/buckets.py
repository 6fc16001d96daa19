"""Reads and writes S3 and Google Cloud Storage through Arrow, for the trainer and for the SDK."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyarrow import fs

# How many files are transferred at once.
TRANSFERS = 8
BUFFER_BYTES = 1 << 23


def connect(uri: str) -> Any:
    scheme, _, path = uri.partition("://")
    if scheme != "s3":
        return fs.FileSystem.from_uri(uri)[0]
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(path.partition("/")[0])),
        connect_timeout=5,
        request_timeout=30,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=4),
        # Uploads a small file in one request instead of the three of a multipart upload.
        allow_delayed_open=True,
    )


def list_files(store: Any, prefix: str) -> list[str]:
    """The names of the files under `prefix`, relative to it."""
    entries = store.get_file_info(fs.FileSelector(prefix, recursive=True, allow_not_found=True))
    names = [entry.path.removeprefix(f"{prefix}/") for entry in entries if entry.is_file]
    # A key can be any text, so skip those that would point outside the destination folder.
    return [name for name in names if ".." not in name.split("/") and not name.startswith("/")]


def exists(store: Any, path: str) -> bool:
    return bool(store.get_file_info(path).is_file)


def upload(store: Any, file: Path, target: str, sent: Callable[[int], None] = lambda size: None) -> None:
    with file.open("rb") as source, store.open_output_stream(target, compression=None) as sink:
        while chunk := source.read(BUFFER_BYTES):
            sink.write(chunk)
            sent(len(chunk))


def upload_whole(
    store: Any, file: Path, target: str, sent: Callable[[int], None] = lambda size: None
) -> None:
    """Arrow stores what it has even if an upload is interrupted, so the object is named only afterwards."""
    draft = f"{target}.{uuid.uuid4().hex[:8]}.draft"
    try:
        upload(store, file, draft, sent)
        store.move(draft, target)
    except BaseException:
        with contextlib.suppress(OSError):
            store.delete_file(draft)
        raise


def download(store: Any, source: str, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with store.open_input_stream(source, compression=None) as stream, file.open("wb") as sink:
        shutil.copyfileobj(stream, sink, BUFFER_BYTES)
