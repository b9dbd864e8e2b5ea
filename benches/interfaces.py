"""Times a first load of 20 fields through the command line and through the library."""

import os
import subprocess
from dataclasses import replace

from formats import FIELDS, make_rows
from harness import BASE, ROOT, TOKEN, build, serve, write_csv

SIZES = [500, 50_000]
# The arguments of the command line, and those of `examples/sync.rs`.
WORK = [
    ("check", "check"),
    ("plan", "plan"),
    ("plan --format markdown", None),
    ("plan --format html", None),
    ("apply --yes", "apply"),
    ("revert last --yes", "revert"),
]


def times(size: int, through_library: bool) -> dict[str, float]:
    with serve(build(), FIELDS, "--rate-limit", "0") as server:
        write_csv(server.folder / "items.csv", make_rows(size))
        server.configure("items.csv", {"request_interval_ms": 0})
        example = replace(server, binary=server.binary.parent / "examples" / "sync")
        seconds = {}
        for command, call in WORK:
            if not through_library:
                seconds[command] = server.rowplan(*command.split())
            elif call:
                seconds[command] = example.rowplan(call)
            if call in ("apply", "revert") and len(server.records()) != size * (call == "apply"):
                raise SystemExit(f"{call} left the table wrong")
        if not through_library:
            table = ["--base", BASE, "--table", "Items", "--api-base-url", server.url]
            source = ["--source", "items.csv"]
            seconds["init"] = server.rowplan("init", "-c", "new.yaml", *source, *table)
        return seconds


def main() -> None:
    os.environ["AIRTABLE_TOKEN"] = TOKEN
    command = ["cargo", "build", "--release", "--quiet", "--example", "sync"]
    subprocess.run(command, cwd=ROOT, check=True)
    ways = [(size, library) for size in SIZES for library in (False, True)]
    columns = [times(size, library) for size, library in ways]
    titles = ["Library" if library else f"{size:,} rows" for size, library in ways]
    print(f"| Work | {' | '.join(titles)} |\n" + "|---" * (len(ways) + 1) + "|")
    for work in columns[0]:
        cells = [f"{column[work]:.2f} s" if work in column else "" for column in columns]
        print(f"| `{work}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
