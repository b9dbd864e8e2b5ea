"""Times planning from each kind of source at 100,000 rows of 20 fields, and `for_each`.

The sync updates an empty table, so every row is read and mapped and none becomes a change. A
source's own time is what a bare client takes to fetch the same bytes. PostgreSQL is timed only if
ROWPLAN_POSTGRES holds the URL of a database in which a table `rowplan_bench` may be replaced.
"""

import http.client
import json
import os
import sqlite3
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from formats import FIELDS, make_rows
from harness import BASE, TOKEN, Row, Server, build, serve, write_csv

ROWS = 100_000
PAGE = 1_000
UNPACED = {"request_interval_ms": 0}


@contextmanager
def api(answer: Callable[[str], bytes]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            body = answer(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    ThreadingHTTPServer.request_queue_size = 64
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def best(work: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(3))


def report(server: Server, name: str, source: Row, bare: Callable[[], object]) -> None:
    server.configure(source, UNPACED, mode="update", on_invalid="fail")
    whole = best(lambda: server.rowplan("plan", "--out", "plan.json"))
    plan = json.loads((server.folder / "plan.json").read_text())
    if plan["syncs"][0]["summary"]["skipped"] != ROWS:
        raise SystemExit(f"{name} was not read to its end")
    print(f"| {name} | {whole:.2f} s | {best(bare):.2f} s |", flush=True)


def connect(url: str) -> "closing[http.client.HTTPConnection]":
    return closing(http.client.HTTPConnection(urlsplit(url).netloc))


def time_http(server: Server, rows: Sequence[Row]) -> None:
    def page(at: int) -> bytes:
        edges = [{"node": row} for row in rows[at : at + PAGE]]
        return json.dumps({"edges": edges}, default=str).encode()

    def flat(at: int) -> bytes:
        return json.dumps({"items": rows[at : at + PAGE]}, default=str).encode()

    for path, write in (("$.items", flat), ("$.edges[*].node", page)):
        pages = {f"/?offset={at}": write(at) for at in range(0, ROWS + 1, PAGE)}
        with api(pages.__getitem__) as url:

            def bare(url: str = url, targets: Sequence[str] = tuple(pages)) -> None:
                with connect(url) as connection:
                    for target in targets:
                        connection.request("GET", target)
                        connection.getresponse().read()

            source = {"url": url, "rows": path, "paginate": {"offset": {"param": "offset"}}}
            report(server, f"`http`, `{path}`", {"http": source}, bare)


def time_command(server: Server, file: Path) -> None:
    run = ["cat", str(file)]
    report(server, "`command`", {"command": {"run": run}}, lambda: subprocess.check_output(run))


def time_sqlite(server: Server, rows: Sequence[Row]) -> None:
    def plain(value: object) -> object:
        return value if isinstance(value, int | float) else str(value)

    with closing(sqlite3.connect(server.folder / "items.db")) as db:
        db.execute(f"CREATE TABLE items ({', '.join(rows[0])})")
        insert = f"INSERT INTO items VALUES ({', '.join('?' * len(FIELDS))})"
        db.executemany(insert, ([plain(value) for value in row.values()] for row in rows))
        db.commit()
        source = {"sqlite": {"path": "items.db", "query": "SELECT * FROM items"}}
        scan = f"SELECT {', '.join(f'count({name})' for name in rows[0])} FROM items"
        report(server, "`sqlite`", source, lambda: db.execute(scan).fetchall())


def time_postgres(server: Server, url: str, file: Path) -> None:
    def psql(statement: str) -> None:
        subprocess.run(["psql", "-qc", statement, url], check=True, stdout=subprocess.DEVNULL)

    types = {"number": "int", "currency": "numeric", "date": "date", "checkbox": "bool"}
    columns = ", ".join(
        f"{field['name']} {types.get(str(field['type']), 'text')}" for field in FIELDS
    )
    psql(f"DROP TABLE IF EXISTS rowplan_bench; CREATE TABLE rowplan_bench ({columns})")
    psql(f"\\copy rowplan_bench FROM '{file}' CSV HEADER")
    source = {"postgres": {"url": url, "query": "SELECT * FROM rowplan_bench"}}
    report(server, "`postgres`", source, lambda: psql("COPY rowplan_bench TO STDOUT"))


def time_airtable(server: Server, file: Path) -> None:
    with serve(server.binary, FIELDS, "--rate-limit", "0") as other:
        other.configure(str(file), UNPACED)
        other.rowplan("apply", "--yes")
        headers = {"Authorization": f"Bearer {TOKEN}"}

        def bare() -> None:
            with connect(other.url) as connection:
                query: str | None = ""
                while query is not None:
                    connection.request("GET", f"/v0/{BASE}/Items{query}", headers=headers)
                    _, found, end = connection.getresponse().read().rpartition(b'"offset":"')
                    query = "?offset=" + end.partition(b'"')[0].decode() if found else None

        table = {"base_id": BASE, "table": "Items", "api_base_url": other.url, "token": TOKEN}
        report(server, "`airtable`", {"airtable": table | UNPACED}, bare)


def time_for_each(server: Server, rows: Sequence[Row]) -> None:
    def answer(_: str) -> bytes:
        time.sleep(0.3)
        return b'{"number0": -1}'

    write_csv(server.folder / "hundred.csv", rows[:100])
    server.configure("hundred.csv", UNPACED)
    server.rowplan("apply", "--yes")
    with api(answer) as url:
        server.configure({"http": url + "/{{record.SKU}}"}, UNPACED, for_each={})
        ours = server.rowplan("plan", "--out", "plan.json")
        plan = json.loads((server.folder / "plan.json").read_text())
        if plan["syncs"][0]["summary"]["update"] != 100:
            raise SystemExit("not every record was asked about")
        start = time.perf_counter()
        with connect(url) as connection:
            for row in rows[:100]:
                connection.request("GET", f"/{row['SKU']}")
                connection.getresponse().read()
        serial = time.perf_counter() - start
    print(f"\n`for_each`: {ours:.2f} s, against {serial:.2f} s one at a time: {serial / ours:.1f}x")


def main() -> None:
    rows = make_rows(ROWS)
    print("| Source | `rowplan plan` | The source's own time |\n|---|---|---|")
    with serve(build(), FIELDS, "--rate-limit", "0") as server:
        file = server.folder / "items.csv"
        write_csv(file, rows)
        time_http(server, rows)
        time_command(server, file)
        time_sqlite(server, rows)
        if url := os.environ.get("ROWPLAN_POSTGRES"):
            time_postgres(server, url, file)
        time_airtable(server, file)
        time_for_each(server, rows)


if __name__ == "__main__":
    main()
