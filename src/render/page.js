// Lists the changes a page at a time, and filters them. Data only ever becomes text nodes.
"use strict";

/** @typedef {string | {del: string} | {ins: string}} Span */
/** @typedef {[field: number, spans: Span | Span[]]} Cell */
/** @typedef {[sync: number, kind: string, action: number, label: string, url: string | null, result: string | null, cells: Cell[]]} Row */

const PAGE = 200;

/** @param {string} id */
const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @type {{rows: Row[], names: string[]}} */
const { rows, names } = JSON.parse(byId("data").textContent ?? "");

/** @type {WeakMap<Row, string>} */
const searchable = new WeakMap();
let found = rows;

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @param {Cell} cell */
const spansOf = ([, spans]) => (Array.isArray(spans) ? spans : [spans]);

/** @param {Span} span */
function drawSpan(span) {
  if (typeof span === "string") return span;
  return "del" in span ? element("del", "", span.del) : element("ins", "", span.ins);
}

/** @param {Row} row */
function drawRow([sync, kind, action, label, url, result, cells]) {
  const record = element("span", "record", label);
  if (url) {
    const link = Object.assign(element("a", "", label), { href: url, target: "_blank", rel: "noreferrer" });
    record.replaceChildren(link);
  }
  if (!byId("sync").hidden) record.append(element("small", "", names[sync]));
  const shown = cells.map((cell) => element("span", "", element("b", "", names[cell[0]]), ...spansOf(cell).map(drawSpan)));
  if (result) shown.unshift(element("span", "result", result));
  return element("li", kind, element("span", "action", names[action]), record, element("div", "cells", ...shown));
}

/**
 * A cell counts as it was and as it will be, so that a phrase is found across a change.
 * @param {Row} row
 */
function textOf(row) {
  let text = searchable.get(row);
  if (text === undefined) {
    const parts = [row[3], row[5] ?? ""];
    for (const cell of row[6]) {
      /** @param {"del" | "ins"} side */
      const read = (side) => spansOf(cell).map((span) => (typeof span === "string" ? span : (Object(span)[side] ?? ""))).join("");
      parts.push(typeof cell[1] === "string" ? cell[1] : `${read("del")}\n${read("ins")}`);
    }
    text = parts.join("\n").toLowerCase();
    searchable.set(row, text);
  }
  return text;
}

function showMore() {
  const list = byId("rows");
  list.append(...found.slice(list.childElementCount, list.childElementCount + PAGE).map(drawRow));
  const [shown, matching, all] = [list.childElementCount, found.length, rows.length].map((number) => number.toLocaleString("en"));
  const total = `${found.length < rows.length ? `${matching} of ` : ""}${all} ${rows.length === 1 ? "change" : "changes"}`;
  byId("more").hidden = list.childElementCount === found.length;
  byId("found").textContent = byId("more").hidden ? total : `${total}; the first ${shown} are shown`;
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [action, field, sync] = ["action", "field", "sync"].map((id) => (byId(id).value ? names.indexOf(byId(id).value) : -1));
  found = rows.filter(
    (row) =>
      (action < 0 || row[2] === action) &&
      (sync < 0 || row[0] === sync) &&
      (field < 0 || row[6].some((cell) => cell[0] === field)) &&
      words.every((word) => textOf(row).includes(word)),
  );
  byId("rows").replaceChildren();
  showMore();
}

/** @type {Record<string, Set<number>>} */
const choices = { action: new Set(), field: new Set(), sync: new Set() };
for (const row of rows) {
  choices.sync.add(row[0]);
  choices.action.add(row[2]);
  for (const cell of row[6]) choices.field.add(cell[0]);
}
for (const [id, places] of Object.entries(choices)) {
  byId(id).append(...[...places].map((place) => new Option(names[place], names[place])));
}
byId("sync").hidden = choices.sync.size < 2;

for (const id of ["search", ...Object.keys(choices)]) byId(id).addEventListener("input", filter);
byId("more").addEventListener("click", showMore);
for (const button of document.querySelectorAll("button[data-field]")) {
  button.addEventListener("click", () => {
    byId("field").value = button.getAttribute("data-field") ?? "";
    byId("action").value = names.includes("Update") ? "Update" : "";
    filter();
    byId("changes").scrollIntoView();
  });
}
showMore();
