"""Prints the table of docs/speed.md: rowplan beside two ways to do the same with pyairtable.

Each tool gets a fresh sandbox with a fixed latency and the rate limit enforced. Those runs mostly
wait, so they go side by side; the figures that rest on the processor are taken afterwards, alone.
"""

import os
import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyairtable import Api

import local
from harness import BASE, TOKEN, Row, Server, build, serve, write_csv

Rows = Sequence[dict[str, Any]]

RATE = 5
CATEGORIES = ["Brewing", "Grinders", "Kettles", "Filters"]
FIELDS: list[Row] = [
    {"name": "SKU", "type": "singleLineText"},
    {"name": "Name", "type": "singleLineText"},
    {"name": "Category", "type": "singleSelect", "options": {"choices": CATEGORIES}},
    {"name": "Price", "type": "currency"},
    {"name": "Stock", "type": "number"},
    {"name": "Launched", "type": "date"},
    {"name": "Twin", "type": "multipleRecordLinks", "options": {"linkedTableId": "Items"}},
    {"name": "Files", "type": "multipleAttachments"},
]


@dataclass(frozen=True)
class Result:
    seconds: float
    calls: int

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.calls:,} calls"


def products(count: int) -> Rows:
    rng = random.Random(1)
    return [
        {
            "SKU": f"SKU-{number:06}",
            "Name": f"Product {rng.randrange(10**6)}",
            "Category": rng.choice(CATEGORIES),
            "Price": rng.randrange(100, 50_000) / 100,
            "Stock": rng.randrange(500),
            "Launched": f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
        }
        for number in range(count)
    ]


def restocked(rows: Rows, share: float, seed: int) -> Rows:
    chosen = set(random.Random(seed).sample(range(len(rows)), round(len(rows) * share)))
    return [row | {"Stock": row["Stock"] + (at in chosen)} for at, row in enumerate(rows)]


@dataclass(frozen=True)
class Work:
    title: str
    table: Rows
    source: Rows
    is_warm: bool = False
    latency_ms: int = 250
    max_creates: int = 25


def sandbox(binary: Path, work: Work) -> AbstractContextManager[Server]:
    rate = RATE if work.latency_ms else 0
    flags = f"--latency-ms {work.latency_ms} --rate-limit {rate} --max-creates {work.max_creates}"
    return serve(binary, FIELDS, *flags.split(), records=work.table)


def counted(server: Server, run: Callable[[], object]) -> Result:
    time.sleep(1)
    before, start = len(server.calls()), time.perf_counter()
    run()
    seconds, calls = time.perf_counter() - start, server.calls()
    if any(call["status"] == 429 for call in calls):
        raise SystemExit("a call got a 429")
    return Result(seconds, len(calls) - before)


def with_rowplan(server: Server, work: Work) -> Result:
    server.configure("items.csv", None if work.latency_ms else {"request_interval_ms": 0})
    if work.is_warm:
        # The second pass starts the feed. A timed run that writes follows one that wrote as much.
        last = restocked(work.table, 0.01, 2) if work.source != work.table else work.table
        for rows in (last, work.table):
            write_csv(server.folder / "items.csv", rows)
            server.rowplan("run")
    write_csv(server.folder / "items.csv", work.source)
    return counted(server, lambda: server.rowplan("run"))


def with_diffing(server: Server, work: Work) -> Result:
    """Reads the table once, and sends only the rows that differ."""
    table = Api(TOKEN, endpoint_url=server.url).table(BASE, "Items")

    def script() -> None:
        records = {
            record["fields"]["SKU"]: record for record in table.all(fields=list(work.source[0]))
        }
        pairs = [(row, records.get(row["SKU"])) for row in work.source]
        table.batch_create([row for row, old in pairs if not old])
        table.batch_update(
            [{"id": old["id"], "fields": row} for row, old in pairs if old and old["fields"] != row]
        )

    return counted(server, script)


def with_upsert(server: Server, work: Work) -> Result:
    table = Api(TOKEN, endpoint_url=server.url).table(BASE, "Items")
    records = [{"fields": row} for row in work.source]
    return counted(server, lambda: table.batch_upsert(records, key_fields=["SKU"]))


def measure(binary: Path, tool: Callable[[Server, Work], Result], work: Work) -> Result:
    with sandbox(binary, work) as server:
        result = tool(server, work)
        if sorted(server.records(), key=lambda record: record["SKU"]) != work.source:
            raise SystemExit(f"{tool.__name__} left the table wrong in: {work.title}")
        return result


def long_runs(binary: Path, kind: str) -> dict[str, Result]:
    """Whole commands, with their planning."""
    rows = products(2000)
    extra = [{"Files": "a.txt"} for _ in range(250)]
    if kind == "links":
        extra = [{"Twin": rows[at // 2]["SKU"]} for at in range(1500)]
    table, source = {
        "updates": (rows, restocked(rows, 1, 1)),
        "deletes": (rows, rows[:1]),
    }.get(kind, ([], [row | more for row, more in zip(rows, extra, strict=False)]))
    with sandbox(binary, Work(kind, table, source)) as server:
        (server.folder / "a.txt").write_text("a" * 50_000)
        write_csv(server.folder / "items.csv", source)
        fields = {name: {"files_dir": "."} if name == "Files" else name for name in source[0]}
        guardrails = {"max_delete_share": "100%"}
        server.configure("items.csv", fields=fields, delete_missing=True, guardrails=guardrails)
        return {
            kind: counted(server, lambda: server.rowplan("apply", "--yes")),
            f"revert of {kind}": counted(server, lambda: server.rowplan("revert", "last", "-y")),
        }


def compare(binary: Path, pool: ThreadPoolExecutor) -> None:
    table, large = products(10_000), products(100_000)
    works = [
        Work("10,000 rows, 1% changed, warm", table, restocked(table, 0.01, 1), is_warm=True),
        Work("10,000 rows, nothing changed, warm", table, table, is_warm=True),
        Work("10,000 rows read cold", table, table),
        Work("10,000 rows read cold, 600 ms a call", table, table, latency_ms=600),
        Work("2,000 new rows", [], table[:2000]),
        Work("2,000 new rows, 10 a create", [], table[:2000], max_creates=10),
        Work("100,000 rows, nothing changed, warm, no latency", large, large, True, latency_ms=0),
    ]

    def start(tool: Callable[[Server, Work], Result], work: Work) -> Future[Result]:
        future = pool.submit(measure, binary, tool, work)
        time.sleep(1)
        return future

    upserts = {at: start(with_upsert, works[at]) for at in (0, 4)}
    pairs = [(start(with_rowplan, work), start(with_diffing, work)) for work in works[:-1]]
    kinds = ("updates", "deletes", "uploads", "links")
    runs = [pool.submit(long_runs, binary, kind) for kind in kinds]
    results = [(ours.result(), theirs.result()) for ours, theirs in pairs]
    shares = {name: result for run in runs for name, result in run.result().items()}
    peers = {at: str(upsert.result()) for at, upsert in upserts.items()}
    results.append(
        (measure(binary, with_rowplan, works[-1]), measure(binary, with_diffing, works[-1]))
    )

    print("| Work | rowplan | The diffing script | Ratio | `batch_upsert` |\n|---|---|---|---|---|")
    for at, (work, (ours, theirs)) in enumerate(zip(works, results, strict=True)):
        ratio = theirs.seconds / ours.seconds
        print(f"| {work.title} | {ours} | {theirs} | {ratio:.2f} | {peers.get(at, '')} |")
    print("\n| Long run | rowplan | Rate limit in use |\n|---|---|---|")
    for name, result in shares.items():
        print(f"| {name} | {result} | {result.calls / result.seconds / RATE:.1%} |", flush=True)


def main() -> None:
    binary = build()
    os.environ["NO_PROXY"] = "127.0.0.1"
    with ThreadPoolExecutor(32) as pool:
        compare(binary, pool)
    local.main()


if __name__ == "__main__":
    main()
