"""A package index for tests, with made-up packages and with copies of those that are installed here."""

import contextlib
import functools
import http.server
import importlib.metadata
import threading
import zipfile

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


class Index:
    def __init__(self, folder):
        self.folder, self.url, self.requests = folder, None, []

    @property
    def variables(self):
        """What makes pip use this index and no other."""
        host = self.url.split("/")[2]
        alone = {"PIP_CONFIG_FILE": "/dev/null", "PIP_FIND_LINKS": "", "PIP_EXTRA_INDEX_URL": ""}
        return {"PIP_INDEX_URL": self.url, "PIP_TRUSTED_HOST": host, "PIP_NO_CACHE_DIR": "1"} | alone

    def downloads(self, name):
        return sum(path.startswith(f"/{name}/") and path.endswith(".whl") for path in self.requests)

    def add(self, name, source, version="1.0", requires=()):
        """A package with one module."""
        info = f"{name}-{version}.dist-info"
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        with self._wheel(name, version, "py3-none-any") as wheel:
            wheel.writestr(f"{name}.py", source)
            wheel.writestr(f"{info}/METADATA", "\n".join(lines + [f"Requires-Dist: {r}" for r in requires]))
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")

    def add_installed(self, *names, without=()):
        """Pack these distributions and all that they need, as they are installed, into wheels again."""
        for name in map(canonicalize_name, names):
            if name in without or (self.folder / name).exists():
                continue
            found = importlib.metadata.distribution(name)
            tag = next(line[5:] for line in found.read_text("WHEEL").splitlines() if line.startswith("Tag: "))
            with self._wheel(name, found.version, tag.replace("py2-", "py3-")) as wheel:
                for file in found.files:
                    if file.parts[0] != ".." and file.suffix != ".pyc":
                        wheel.write(file.locate(), str(file))
            needed = map(Requirement, found.requires or ())
            wanted = [each.name for each in needed if not each.marker or each.marker.evaluate({"extra": ""})]
            self.add_installed(*wanted, without=without)

    def _wheel(self, name, version, tag):
        (folder := self.folder / canonicalize_name(name)).mkdir(parents=True, exist_ok=True)
        return zipfile.ZipFile(folder / f"{name.replace('-', '_')}-{version}-{tag}.whl", "w")


@contextlib.contextmanager
def package_index(folder, address="127.0.0.1"):
    index = Index(folder)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            index.requests.append(self.path)

        def log_error(self, *_):
            pass

    with http.server.ThreadingHTTPServer(
        (address, 0), functools.partial(Handler, directory=folder)
    ) as server:
        index.url = f"http://{address}:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield index
        finally:
            server.shutdown()
