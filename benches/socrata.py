"""Changes 1% of a dataset of 100,000 rows with rowplan, and with sodapy's whole-file `upsert`.

Each tool gets a fresh sandbox that takes 250 ms a call. Nothing slows a large body down there.
"""

import logging
import os
import random
import time
from collections.abc import Callable, Sequence

from requests.adapters import HTTPAdapter
from sodapy import Socrata  # type: ignore[import-untyped]

from harness import Row, Server, build, serve_base, write_csv

DATASET = "ab12-cd34"
TYPES = {
    "permit_no": "text",
    "issued": "calendar_date",
    "kind": "text",
    "valuation": "number",
    "final": "checkbox",
    "address": "text",
}


def permits(count: int) -> list[Row]:
    rng = random.Random(1)
    return [
        {
            "permit_no": f"2026-{number:06}",
            "issued": f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}T00:00:00.000",
            "kind": rng.choice(["Roof", "Addition", "New building", "Demolition"]),
            "valuation": str(rng.randrange(500_000)),
            "final": rng.random() < 0.5,
            "address": f"{rng.randrange(2000)} {rng.choice(['Alder', 'Birch', 'Cedar'])} Street",
        }
        for number in range(count)
    ]


def with_rowplan(server: Server, rows: Sequence[Row]) -> float:
    write_csv(server.folder / "items.csv", rows)
    socrata = {"domain": server.url, "dataset": DATASET, "key_id": "id", "key_secret": "secret"}
    server.configure("items.csv", key=[], destination={"socrata": socrata})
    return server.rowplan("apply", "--yes")


def with_sodapy(server: Server, rows: Sequence[Row]) -> float:
    adapter = {"prefix": "http://", "adapter": HTTPAdapter()}
    client = Socrata(
        server.url.removeprefix("http://"), "token", "id", "secret", None, adapter, 120
    )
    start = time.perf_counter()
    client.upsert(DATASET, rows)
    return time.perf_counter() - start


def main() -> None:
    binary, old = build(), permits(100_000)
    os.environ["NO_PROXY"] = "127.0.0.1"
    logging.disable(logging.WARNING)
    changed = set(random.Random(2).sample(range(len(old)), len(old) // 100))
    new = [{**row, "kind": "Fence"} if at in changed else row for at, row in enumerate(old)]
    columns = [{"name": name, "dataTypeName": kind} for name, kind in TYPES.items()]
    view = {"id": DATASET, "name": "Permits", "columns": columns, "rows": old}
    base = {"datasets": [view | {"metadata": {"rowIdentifier": "permit_no"}}]}
    tools: dict[str, Callable[[Server, Sequence[Row]], float]] = {
        "rowplan": with_rowplan,
        "sodapy": with_sodapy,
    }
    print("| Tool | Time | Requests | Written | Read |\n|---|---|---|---|---|")
    for name, tool in tools.items():
        with serve_base(binary, base, "--latency-ms", "250") as server:
            seconds, calls = tool(server, new), server.calls()
            if server.records() != new:
                raise SystemExit(f"{name} left the dataset wrong")
        written = sum(call["bytes"] for call in calls if call["operation"] == "update") / 1e6
        read = sum(call["bytes"] for call in calls) / 1e6 - written
        print(f"| {name} | {seconds:.2f} s | {len(calls)} | {written:.2f} MB | {read:.2f} MB |")


if __name__ == "__main__":
    main()
