"""The HTML page in headless Chromium. ROWPLAN names the binary."""

import csv
import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

HOSTILE = [
    "<script>window.hit = 1</script>",
    "</script><img src=x onerror='window.hit = 1'>",
    "[x](javascript:window.hit=1)",
    "<!-- &lt;",
]


def rowplan(folder: Path, *arguments: str) -> bytes:
    return subprocess.check_output([os.environ["ROWPLAN"], *arguments], cwd=folder)


def sync(folder: Path, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """A config for an empty table of text fields."""
    fields = [{"name": name, "type": "singleLineText"} for name in header]
    base = {"id": "appBrowser0000001", "tables": [{"name": "Items", "fields": fields}]}
    airtable = {"base_id": base["id"], "table": "Items", "request_interval_ms": 0}
    items = {"source": {"file": "in.csv"}, "destination": {"airtable": airtable}, "key": header[0]}
    (folder / "base.json").write_text(json.dumps(base))
    (folder / "sync.yaml").write_text(json.dumps({"sandbox": "base.json", "syncs": {"a": items}}))
    with (folder / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """Fails the test if the page asks for anything but itself, or its script fails."""
    page = browser.new_page()
    faults: list[str] = []
    page.on(
        "request",
        lambda request: None if request.url.endswith("/page.html") else faults.append(request.url),
    )
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda message: faults.append(message.text))
    yield page
    page.close()
    assert not faults


def show(page: Page, folder: Path, *arguments: str) -> None:
    (folder / "page.html").write_bytes(rowplan(folder, *arguments, "--format", "html"))
    page.goto((folder / "page.html").as_uri())


def test_the_summary_search_filters_and_links(page: Page, tmp_path: Path) -> None:
    rowplan(tmp_path, "init", "--demo")
    show(page, tmp_path, "plan")
    records = page.locator("#rows .record")
    expect(page.locator(".counts li")).to_have_text(
        ["2 to create", "3 to update", "1 to delete", "12 unchanged"]
    )
    expect(page.locator(".verdict")).to_contain_text("within its guardrails")
    expect(records).to_have_count(6)

    page.get_by_label("Search").fill("WITH 36 grind")
    expect(records).to_have_text(["GRD-201"])
    expect(page.locator("#rows del")).to_have_text(["24"])
    expect(page.locator("#rows ins")).to_have_text(["36"])
    expect(page.get_by_role("status")).to_have_text("1 of 6 changes")
    address = records.get_by_role("link").get_attribute("href")
    assert address and address.startswith("https://airtable.com/appExampleShop001/tbl")

    page.get_by_label("Search").fill("")
    page.get_by_label("Action").select_option("Create")
    expect(records).to_have_text(["KTL-320", "ACC-530"])
    page.get_by_role("button", name="Price").click()
    expect(records).to_have_text(["BRW-110"])


def test_a_run_and_a_held_plan_say_how_they_stand(page: Page, tmp_path: Path) -> None:
    rowplan(tmp_path, "init", "--demo")
    show(page, tmp_path, "apply", "--yes")
    expect(page.locator(".verdict")).to_have_text("Applied")
    expect(page.locator("#rows a")).to_have_count(5)
    source = tmp_path / "fixtures/products.csv"
    source.write_text("".join(source.read_text().splitlines(keepends=True)[:4]))
    show(page, tmp_path, "plan")
    expect(page.locator(".verdict")).to_contain_text("would delete 14 of 17 records")


def test_data_stays_text(page: Page, tmp_path: Path) -> None:
    sync(tmp_path, ["SKU", HOSTILE[1]], [*([text, text] for text in HOSTILE), ["", "x"]])
    show(page, tmp_path, "plan")
    expect(page.locator("#rows .record")).to_have_text(HOSTILE)
    expect(page.locator("#rows .cells")).to_have_text([HOSTILE[1] + text for text in HOSTILE])
    assert page.evaluate("[window.hit, document.images.length, document.links.length]") == [
        None,
        0,
        0,
    ]


def test_a_phone_needs_no_sideways_scrolling(page: Page, tmp_path: Path) -> None:
    sync(tmp_path, ["SKU", "Long" * 30], [["A" * 200, "word" * 200]])
    page.set_viewport_size({"width": 360, "height": 700})
    show(page, tmp_path, "plan")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_fifty_thousand_changes_are_all_there_a_page_at_a_time(page: Page, tmp_path: Path) -> None:
    sync(tmp_path, ["SKU", "Name"], [[f"A{number}", f"n{number}x"] for number in range(50_000)])
    show(page, tmp_path, "plan")
    expect(page.get_by_role("status")).to_have_text("50,000 changes; the first 200 are shown")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#rows li")).to_have_count(400)
    page.get_by_label("Search").fill("n49999x")
    expect(page.locator("#rows .record")).to_have_text(["A49999"])
