"""Times planning from each file format, at up to 100,000 rows of 20 fields.

The sync updates an empty table, so every row is read and mapped and none becomes a change.
"""

import datetime
import json
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from xml.sax.saxutils import escape

import xlsxwriter  # type: ignore[import-untyped]

from harness import Row, build, serve, write_csv

OPTIONS = ["Brewing", "Grinders", "Kettles", "Filters"]
WORDS = ["steel", "glass", "cone", "filter", "kettle", "spout", "lid", "café", "500", "ml"]
KINDS = {
    "singleLineText": 7,
    "number": 3,
    "currency": 3,
    "date": 2,
    "checkbox": 2,
    "singleSelect": 2,
}
FIELDS: list[Row] = [{"name": "SKU", "type": "singleLineText"}] + [
    {"name": f"{kind}{number}", "type": kind, "options": {"choices": OPTIONS}}
    for kind, count in KINDS.items()
    for number in range(count)
]


def make_rows(count: int) -> list[Row]:
    rng = random.Random(1)
    values: dict[object, Callable[[], object]] = {
        "singleLineText": lambda: " ".join(rng.choices(WORDS, k=rng.randint(1, 6))),
        "number": lambda: rng.randrange(10_000),
        "currency": lambda: rng.randrange(100_000) / 100,
        "date": lambda: datetime.date(2020, 1, 1) + datetime.timedelta(rng.randrange(2500)),
        "checkbox": lambda: rng.random() < 0.5,
        "singleSelect": lambda: rng.choice(OPTIONS),
    }
    return [
        {str(field["name"]): values[field["type"]]() for field in FIELDS} | {"SKU": f"S{number}"}
        for number in range(count)
    ]


def write_json(path: Path, rows: Sequence[Row]) -> None:
    path.write_text(json.dumps(rows, default=str))


def write_json_lines(path: Path, rows: Sequence[Row]) -> None:
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))


def write_xml(path: Path, rows: Sequence[Row]) -> None:
    def item(row: Row) -> str:
        return "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in row.items())

    items = "".join(f"<item>{item(row)}</item>\n" for row in rows)
    path.write_text(f"<items>\n{items}</items>", encoding="utf-8")


def write_xlsx(path: Path, rows: Sequence[Row]) -> None:
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, list(rows[0]))
        for number, row in enumerate(rows, 1):
            sheet.write_row(number, 0, list(row.values()))


WRITERS: dict[str, Callable[[Path, Sequence[Row]], None]] = {
    "csv": write_csv,
    "json": write_json,
    "jsonl": write_json_lines,
    "xml": write_xml,
    "xlsx": write_xlsx,
}
SIZES = (1_000, 10_000, 100_000)


def main() -> None:
    rows = make_rows(max(SIZES))
    print("| Format | " + " | ".join(f"{size:,} rows" for size in SIZES) + " |")
    print("|---" * (len(SIZES) + 1) + "|")
    with serve(build(), FIELDS, "--rate-limit", "0") as server:
        for extension, write in WRITERS.items():
            seconds = []
            for size in SIZES:
                name = f"items.{extension}"
                write(server.folder / name, rows[:size])
                # With `fail`, one value that was misread would end the benchmark.
                server.configure(name, {"request_interval_ms": 0}, mode="update", on_invalid="fail")
                seconds.append(min(server.rowplan("plan", "--out", "plan.json") for _ in range(3)))
                plan = json.loads((server.folder / "plan.json").read_text())
                if plan["syncs"][0]["summary"]["skipped"] != size:
                    raise SystemExit(f"{name} was not read to its end")
            print(
                f"| {extension} | " + " | ".join(f"{time:.2f} s" for time in seconds) + " |",
                flush=True,
            )


if __name__ == "__main__":
    main()
