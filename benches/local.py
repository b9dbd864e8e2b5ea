"""Times what rests on the processor alone: planning 500,000 rows, and the other commands."""

import sqlite3
import statistics
from contextlib import closing
from pathlib import Path

from formats import FIELDS, make_rows
from harness import Server, Usage, build, serve, write_csv

UNPACED = {"request_interval_ms": 0}


def planning(binary: Path, size: int) -> dict[str, Usage]:
    rows = make_rows(size)
    usages = {}
    for name, records in (("empty table", []), ("full table", rows)):
        with serve(binary, FIELDS, "--rate-limit", "0", records=records) as server:
            write_csv(server.folder / "items.csv", rows)
            server.configure("items.csv", UNPACED, on_invalid="fail")
            if not records:
                usages[name] = server.usage("plan")
                continue
            # The sandbox spends seconds of its own on a table's first read. This leaves no mirror.
            server.rowplan("plan")
            # With this flag, a value that differs would end the benchmark.
            usages[f"{name}, cold"] = server.usage("plan", "--detailed-exitcode")
            server.rowplan("run")
            server.rowplan("run")
            usages[f"{name}, warm"] = server.usage("plan", "--detailed-exitcode")
    return usages


def copy_last_run(server: Server, times: int) -> None:
    copies = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {times})"
    with closing(sqlite3.connect(server.folder / ".rowplan/journal.db")) as journal:
        journal.executescript(f"""
            CREATE TEMP TABLE last AS SELECT max(id) AS at FROM parts;
            {copies} INSERT INTO runs SELECT at + i, printf('r%09x', i), plan, reverts, started_at,
                finished_at FROM n, last, runs WHERE seq = at;
            {copies} INSERT INTO parts SELECT at + i, at + i, sync, server, base, target, planned,
                skipped, api_calls, error, steps, tally, sync_id, approved, linked_creates
                FROM n, last, parts WHERE id = at;
            {copies} INSERT INTO entries SELECT NULL, at + i, op_id, state, action, record,
                restores, written_at, reason, op, stored FROM n, last, entries WHERE part = at;
        """)


def long_journal(binary: Path) -> dict[str, float]:
    """10,000 runs that each created 20 records."""
    with serve(binary, FIELDS, "--rate-limit", "0") as server:
        write_csv(server.folder / "items.csv", make_rows(20))
        server.configure("items.csv", UNPACED)
        server.rowplan("apply", "--yes")
        copy_last_run(server, 9999)
        return {
            command: statistics.median(server.rowplan(*command.split()) for _ in range(5))
            for command in ("status", "history", "history --format json", "show last", "plan")
        }


def commands(binary: Path, size: int) -> dict[str, float]:
    with serve(binary, FIELDS, "--rate-limit", "0") as server:
        write_csv(server.folder / "items.csv", make_rows(size))
        server.configure("items.csv", UNPACED)
        lines = ["plan --out plan.json", "show plan.json", "apply plan.json --yes", "show last"]
        lines += ["revert last --yes", "prune --older-than 0s"]
        return {line: server.rowplan(*line.split()) for line in lines}


def main() -> None:
    binary = build()
    small, large = planning(binary, 50_000), planning(binary, 500_000)
    print("\n| 500,000 rows | Time | Processor | Memory | Processor over that of 50,000 |")
    print("|---|---|---|---|---|")
    for name, usage in large.items():
        times = f"{usage.seconds:.1f} s | {usage.processor:.1f} s"
        growth = usage.processor / small[name].processor
        print(f"| {name} | {times} | {usage.megabytes:.0f} MB | {growth:.1f} |", flush=True)
    print("\n| On a journal of 10,000 runs | Time |\n|---|---|")
    for command, seconds in long_journal(binary).items():
        print(f"| `{command}` | {seconds * 1000:.0f} ms |", flush=True)
    print("\n| A first load, with no latency or limit | 500 rows | 50,000 rows |\n|---|---|---|")
    few, many = commands(binary, 500), commands(binary, 50_000)
    for line in few:
        print(f"| `{line}` | {few[line]:.2f} s | {many[line]:.2f} s |")


if __name__ == "__main__":
    main()
