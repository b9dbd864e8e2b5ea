"""What the benchmarks share: a release build, a served sandbox, and timed runs of rowplan."""

import csv
import json
import os
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BASE = "appBenchmark00001"
TOKEN = "benchmark"

Row = Mapping[str, object]


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "rowplan"


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


@dataclass(frozen=True)
class Usage:
    seconds: float
    processor: float
    megabytes: float


@dataclass(frozen=True)
class Server:
    """A sandbox in a folder of its own."""

    binary: Path
    folder: Path
    url: str

    def configure(self, source: str | Row, airtable: Row | None = None, **settings: object) -> None:
        destination = {"base_id": BASE, "table": "Items", "api_base_url": self.url, "token": TOKEN}
        sync = {
            "source": {"file": source} if isinstance(source, str) else source,
            "destination": {"airtable": destination | dict(airtable or {})},
            "key": ["SKU"],
        }
        (self.folder / "sync.yaml").write_text(json.dumps({"syncs": {"items": sync | settings}}))

    def rowplan(self, *arguments: str) -> float:
        """Runs the command, which has to succeed, and returns its seconds from start to exit."""
        start = time.perf_counter()
        command = [str(self.binary), *arguments]
        done = subprocess.run(
            command,
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            check=False,
        )
        if done.returncode:
            raise SystemExit(f"{arguments} exited with {done.returncode}: {done.stderr}")
        return time.perf_counter() - start

    def usage(self, *arguments: str) -> Usage:
        """Through GNU time, since a child of this process would count its parent's memory."""
        command = ["time", "-o", "usage", "-f", "%e %U %S %M", str(self.binary), *arguments]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        seconds, user, system, kilobytes = map(float, (self.folder / "usage").read_text().split())
        return Usage(seconds, user + system, kilobytes * 1024 / 1e6)

    def calls(self) -> list[dict[str, Any]]:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{self.url}/sandbox/calls") as reply:
            return list(json.load(reply))

    def records(self) -> list[dict[str, Any]]:
        command = [str(self.binary), "-c", "server.yaml", "sandbox", "show", "--format", "json"]
        tables = json.loads(subprocess.check_output(command, cwd=self.folder))
        return [record["fields"] for record in tables[0]["records"]]


def serve(
    binary: Path, fields: Sequence[Row], *flags: str, records: Sequence[Row] = ()
) -> AbstractContextManager[Server]:
    """A base with one table, `Items`."""
    table = {
        "name": "Items",
        "fields": fields,
        "records": [{"fields": record} for record in records],
    }
    return serve_base(binary, {"id": BASE, "tables": [table]}, *flags)


@contextmanager
def serve_base(binary: Path, base: Row, *flags: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "base.json").write_text(json.dumps(base, default=str))
        (folder / "server.yaml").write_text("sandbox: base.json\nsyncs: {unused: {}}\n")
        command = [str(binary), "-c", "server.yaml", "sandbox", "serve", *flags]
        with subprocess.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as process:
            try:
                assert process.stdout is not None
                yield Server(binary, folder, process.stdout.readline().strip())
            finally:
                process.terminate()
