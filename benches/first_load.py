"""Loads the same new rows with rowplan and with pyairtable's `batch_upsert`, and prints the ratio.

Each tool gets a fresh sandbox that takes 250 ms a call and enforces 5 calls a second.
"""

import argparse
import os
import random
import time
from collections.abc import Callable, Sequence
from typing import Any

from pyairtable import Api

from harness import BASE, TOKEN, Row, Server, build, serve, write_csv

CATEGORIES = ["Brewing", "Grinders", "Kettles", "Filters"]
FIELDS: list[Row] = [
    {"name": "SKU", "type": "singleLineText"},
    {"name": "Name", "type": "singleLineText"},
    {"name": "Category", "type": "singleSelect", "options": {"choices": CATEGORIES}},
    {"name": "Price", "type": "currency"},
    {"name": "Stock", "type": "number"},
    {"name": "Launched", "type": "date"},
]

Rows = Sequence[dict[str, Any]]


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


def with_rowplan(server: Server, rows: Rows) -> float:
    write_csv(server.folder / "items.csv", rows)
    server.configure("items.csv")
    return server.rowplan("apply", "--yes")


def with_pyairtable(server: Server, rows: Rows) -> float:
    table = Api(TOKEN, endpoint_url=server.url).table(BASE, "Items")
    records = [{"fields": row} for row in rows]
    start = time.perf_counter()
    table.batch_upsert(records, key_fields=["SKU"])
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2000)
    rows = products(parser.parse_args().rows)
    binary = build()
    os.environ["NO_PROXY"] = "127.0.0.1"

    def measure(tool: Callable[[Server, Rows], float], cap: int) -> tuple[float, str]:
        flags = ["--latency-ms", "250", "--rate-limit", "5", "--max-creates", str(cap)]
        with serve(binary, FIELDS, *flags) as server:
            seconds = tool(server, rows)
            if sorted(server.records(), key=lambda record: record["SKU"]) != rows:
                raise SystemExit(f"{tool.__name__} left the table wrong")
            statuses = server.statuses()
        return seconds, f"{seconds:.2f} s, {len(statuses)} calls, {statuses.count(429)} refused"

    print("| Records a create | rowplan | pyairtable | Ratio |\n|---|---|---|---|")
    for cap in (25, 10):
        ours, our_text = measure(with_rowplan, cap)
        theirs, their_text = measure(with_pyairtable, cap)
        print(f"| {cap} | {our_text} | {their_text} | {theirs / ours:.2f} |", flush=True)
    print("\nRefused counts the calls that got a 429.")


if __name__ == "__main__":
    main()
