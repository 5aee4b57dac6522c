// The data, and the pieces that both tabs are built from. Text only ever enters the page as text nodes.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const locale = document.documentElement.lang;
const PAGE_ROWS = 25;

const label = (key, values = {}) => data.labels[key].replace(/{(\w+)}/g, (_, name) => values[name]);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== null && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== null && child !== false));
  return node;
}

const el = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const muted = (text) => el("span", { class: "muted" }, text);
const unknown = () => muted(label("unknown"));

// A sentence of the report, whose only markup is code spans and bold.
function sentence(markdown) {
  const parts = [];
  let done = 0;
  for (const found of markdown.matchAll(/(`+)(?!`)(.+?)(?<!`)\1(?!`)|\*\*(.+?)\*\*/g)) {
    parts.push(markdown.slice(done, found.index));
    parts.push(found[1] ? el("code", {}, found[2].trim()) : el("strong", {}, found[3]));
    done = found.index + found[0].length;
  }
  return [...parts, markdown.slice(done)];
}

const sentences = (lines, kind = "notes") =>
  lines.length > 0 && el("ul", { class: kind }, lines.map((line) => el("li", {}, sentence(line))));

const numbers = new Intl.NumberFormat(locale, { maximumFractionDigits: 1 });
const collator = new Intl.Collator(locale, { numeric: true });
const figure = (value) => (value === null ? unknown() : numbers.format(value));
const moment = (time) => new Date(time).toISOString().slice(0, 16).replace("T", " ");

function span(seconds) {
  if (seconds === null) return unknown();
  const [d, h, m] = [Math.floor(seconds / 86400), Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  if (d >= 2) return label("days", { d, h: h % 24 });
  return h ? label("hours", { h, m }) : m ? label("minutes", { m }) : label("seconds", { s: Math.round(seconds) });
}

// The sum of those that are known, or null if there are some and none is.
const sum = (values) =>
  values.length && values.every((value) => value === null) ? null : values.reduce((a, b) => a + (b ?? 0), 0);

function meter(share, kind = "") {
  const fill = el("span");
  fill.style.width = `${Math.min(100, 100 * share)}%`;
  return el("span", { class: `meter ${kind}` }, fill);
}

const card = (key, value, detail, kind = "") =>
  el("div", { class: `card ${kind}`, "data-figure": key },
    el("div", { class: "muted" }, label(key)), el("div", { class: "value" }, value), detail && muted(detail));

const panel = (key, ...content) =>
  el("section", { class: "panel", id: key }, el("h2", {}, label(key)), ...content);

const definitions = (names) =>
  panel("definitions", sentences(names.map((name) => data.definitions[name])));

// `options` are [value, text]. The control's own values are indexes, so that any value can be offered.
function choice(key, options, chosen, onChange) {
  const select = el("select", { name: key, change: () => onChange(options[select.selectedIndex][0]) },
    options.map(([value, text]) => el("option", { selected: value === chosen }, text)));
  return el("label", {}, muted(label(key)), select);
}

// A column has a `key` for its heading, a `value` to sort by, and optionally `show` and `numeric`.
// `state` keeps the order while the rows change.
function table(columns, rows, state) {
  const holder = el("div");
  let page = 0;
  let sorted = inOrder(rows, columns, state);

  function sortBy(column) {
    state.descending = state.key === column.key ? !state.descending : Boolean(column.numeric);
    state.key = column.key;
    sorted = inOrder(rows, columns, state);
    turnTo(0, `th[data-key="${column.key}"] button`);
  }

  function turnTo(number, focus) {
    page = number;
    draw();
    holder.querySelector(focus).focus();
  }

  function draw() {
    const first = page * PAGE_ROWS;
    const shown = sorted.slice(first, first + PAGE_ROWS);
    const kind = (column) => (column.numeric ? "numeric" : null);
    const order = state.descending ? "descending" : "ascending";
    const head = columns.map((column) =>
      el("th", { class: kind(column), "data-key": column.key, "aria-sort": state.key === column.key && order },
        el("button", { click: () => sortBy(column) }, label(column.key))));
    const cell = (column, row) =>
      column.show ? column.show(row) : column.numeric ? figure(column.value(row)) : column.value(row) ?? muted("–");
    const body = shown.map((row) => el("tr", {}, columns.map((c) => el("td", { class: kind(c) }, cell(c, row)))));
    const turn = (key, step, disabled) =>
      el("button", { name: key, disabled, click: () => turnTo(page + step, `[name=${key}]`) }, label(key));
    holder.replaceChildren(
      el("div", { class: "scroll" }, el("table", {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, body))));
    if (sorted.length > PAGE_ROWS) {
      const range = { first: figure(first + 1), last: figure(first + shown.length), total: figure(sorted.length) };
      holder.append(el("div", { class: "pager" }, muted(label("rows", range)),
        turn("previous", -1, page === 0), turn("next", 1, first + PAGE_ROWS >= sorted.length)));
    }
  }

  if (rows.length === 0) return el("p", { class: "muted" }, label("no_rows"));
  draw();
  return holder;
}

// What is unknown comes last, whichever way the order runs.
function inOrder(rows, columns, { key, descending }) {
  const column = columns.find((each) => each.key === key);
  if (!column) return rows;
  const compare = column.numeric ? (a, b) => a - b : collator.compare;
  return rows.map((row) => [column.value(row), row])
    .sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : compare(a, b) * (descending ? -1 : 1)))
    .map(([, row]) => row);
}
