// Sorting, search, filters, tabs and copying. Every page reads without this file.
"use strict";
document.documentElement.classList.add("js");

const PAGE_ROWS = 25; // layout.html marks the later rows too, so that they are never laid out.
const collator = new Intl.Collator(undefined, { numeric: true });

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// A cell's own text, without its sign or note.
function textOf(cell) {
  const parts = [...(cell.querySelector(".state") ?? cell).childNodes];
  const own = parts.filter((part) => !part.matches?.(".sign, small"));
  return own.map((part) => part.textContent).join("").trim();
}

function enhanceTable(card) {
  const table = card.querySelector(":scope > .scroll > table");
  if (!table) return;
  const body = table.tBodies[0];
  const heads = [...table.tHead.rows[0].cells];
  const filters = new Map();
  const count = make("span", { className: "note", role: "status" });
  const more = make("button", { type: "button" }, "Show more");
  const search = make("input", { type: "search", placeholder: "Search", ariaLabel: "Search rows" });
  const rows = [...body.rows].map((row) => ({ row }));
  let limit = PAGE_ROWS;

  function matches(entry, words) {
    if (words.length) {
      entry.text ??= [...entry.row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    }
    const chosen = ([index, { value }]) => !value || textOf(entry.row.cells[index]) === value;
    return words.every((word) => entry.text.includes(word)) && [...filters].every(chosen);
  }

  function update(rowLimit = PAGE_ROWS) {
    limit = rowLimit;
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = rows.filter((entry) => matches(entry, words));
    const shown = found.slice(0, limit).map((entry) => entry.row);
    shown.forEach((row) => row.classList.remove("more"));
    body.replaceChildren(...shown);
    more.hidden = found.length <= limit;
    const total = found.length.toLocaleString("en");
    count.textContent = more.hidden ? `${total} of ${rows.length.toLocaleString("en")} rows`
      : `First ${limit} of ${total} rows`;
  }

  function sortBy(index) {
    const direction = heads[index].ariaSort === "ascending" ? -1 : 1;
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[index].ariaSort = direction > 0 ? "ascending" : "descending";
    for (const entry of rows) {
      const cell = entry.row.cells[index];
      entry.key = cell.dataset.sort ? Number(cell.dataset.sort) : cell.dataset.sort ?? textOf(cell);
    }
    const order = (a, b) =>
      typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b);
    // Missing values go last in both directions.
    rows.sort((a, b) => (a.key === "") - (b.key === "") || direction * order(a.key, b.key));
    update(limit);
  }

  heads.forEach((head, index) => {
    const name = head.textContent;
    if (rows.length > 1) {
      head.replaceChildren(make("button", { type: "button", onclick: () => sortBy(index) }, name));
    }
    if (!("filter" in head.dataset)) return;
    const values = new Set(rows.map((entry) => textOf(entry.row.cells[index])));
    if (values.size < 2 || values.size > 200) return;
    const options = [...values].sort(collator.compare).map((value) => new Option(value, value));
    const select = make("select", { ariaLabel: `Filter by ${name}`, onchange: () => update() });
    select.append(new Option(`${name}: all`, ""), ...options);
    filters.set(index, select);
  });
  if (rows.length <= 6 && !filters.size) return;

  search.oninput = () => update();
  more.onclick = () => update(limit * 4);
  table.parentElement.before(make("div", { className: "tools" }, search, ...filters.values(), count));
  table.parentElement.after(make("div", { className: "tools below" }, more));
  update();
}

function enhanceTabs(group, number) {
  const panels = [...group.children];
  const list = make("div", { role: "tablist" });
  const select = (chosen) =>
    panels.forEach((panel, index) => {
      panel.hidden = index !== chosen;
      list.children[index].ariaSelected = index === chosen;
      list.children[index].tabIndex = index === chosen ? 0 : -1;
    });
  panels.forEach((panel, index) => {
    const title = panel.firstElementChild;
    const id = `tab-${number}-${index}`;
    const tab = make("button", { type: "button", role: "tab", id }, title.textContent);
    tab.onclick = () => select(index);
    tab.onkeydown = (event) => {
      const step = { ArrowRight: 1, ArrowLeft: panels.length - 1 }[event.key];
      if (!step) return;
      const next = (index + step) % panels.length;
      select(next);
      list.children[next].focus();
    };
    title.remove();
    panel.role = "tabpanel";
    panel.setAttribute("aria-labelledby", id);
    list.append(tab);
  });
  group.prepend(list);
  select(0);
}

function enhanceCode(figure) {
  const button = make("button", { type: "button", ariaLive: "polite" }, "Copy");
  button.onclick = async () => {
    const lines = [...figure.querySelectorAll("pre, .source")];
    try {
      await navigator.clipboard.writeText(lines.map((line) => line.textContent).join("\n"));
      button.textContent = "Copied";
    } catch {
      // Browsers keep the clipboard from a page served over plain HTTP.
      getSelection().selectAllChildren(figure.lastElementChild);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
  figure.firstElementChild.append(button);
}

function enhanceConversation(card) {
  const folds = [...card.querySelectorAll("details")];
  if (!folds.length) return;
  const button = make("button", { type: "button" }, "Expand all");
  button.onclick = () => {
    const open = button.textContent === "Expand all";
    folds.forEach((fold) => (fold.open = open));
    button.textContent = open ? "Collapse all" : "Expand all";
  };
  const calls = card.querySelectorAll(".tool-step").length;
  const failed = card.querySelectorAll(".tool-step .sign.bad").length;
  const about = `${calls} tool call${calls === 1 ? "" : "s"}${failed ? `, ${failed} failed` : ""}`;
  card.prepend(make("div", { className: "tools" }, button, make("span", { className: "note" }, about)));
}

document.addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll(".tabs").forEach(enhanceTabs);
  document.querySelectorAll(".code").forEach(enhanceCode);
  document.querySelectorAll(".conversation").forEach(enhanceConversation);
  // Innermost first: an outer table takes its later rows out of the document.
  [...document.querySelectorAll(".table")].reverse().forEach(enhanceTable);
});
