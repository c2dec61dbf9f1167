// Sorting, search, filters, tabs, jumps, labels and copying. Every page reads without this file.
"use strict";
document.documentElement.classList.add("js");

// A block, so that the only global name is `trialrun`.
{
const PAGE_ROWS = 25; // rows.py marks the later rows too, so that they are never laid out.
const MOST_OPENED = 50;
const MOST_HIGHLIGHTS = 2000;
const collator = new Intl.Collator(undefined, { numeric: true });
const all = (root, selector) => [...root.querySelectorAll(selector)];
const counted = (number) => number.toLocaleString("en");
const wordsOf = (input) => input.value.toLowerCase().split(/\s+/).filter(Boolean);

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// The reader's state. Choices go in the query, and folds, which are many, in the history entry.

const choices = new URLSearchParams(location.search);
const folds = { ...history.state?.folds };
let uses, revealers, saving;

function save() {
  // Once for a burst of changes, since browsers limit how often the history may be written.
  saving ??= setTimeout(() => {
    saving = null;
    const address = new URL(location);
    address.search = choices;
    history.replaceState({ ...history.state, folds }, "", address);
  });
}

function choose(key, value) {
  if (value) choices.set(key, value);
  else choices.delete(key);
  save();
}

// Without digits, so that it stays the same while the counts of a live run grow.
function nameFor(title, otherwise) {
  const name = title?.toLowerCase().match(/\p{L}+/gu)?.slice(0, 4).join("-") ?? otherwise;
  uses.set(name, (uses.get(name) ?? 0) + 1);
  return uses.get(name) > 1 ? `${name}-${uses.get(name)}` : name;
}

function titleOf(element) {
  const titles = ":scope > :is(header, summary, h2, h3, h4, h5, h6)";
  const title = element.querySelector(titles)
    ?? element.parentElement.closest("section, details")?.querySelector(titles);
  return (title?.querySelector("h2, h3, h4, h5, h6") ?? title)?.textContent;
}

function enhanceFold(fold) {
  const key = fold.id || fold.parentElement.matches("li") && fold.parentElement.id
    || nameFor(`fold ${fold.firstElementChild.textContent}`);
  const usual = fold.open;
  fold.open = folds[key] ?? usual;
  fold.ontoggle = () => {
    if (fold.open === (folds[key] ?? usual)) return;
    if (fold.open === usual) delete folds[key];
    else folds[key] = fold.open;
    save();
  };
}

function searchBox(name, label, update) {
  const input = make("input", { type: "search", name, placeholder: "Search", ariaLabel: label });
  input.value = choices.get(name) ?? "";
  input.oninput = () => {
    choose(name, input.value);
    update();
  };
  return input;
}

// Tables

// A cell's own text, without its sign or note.
function textOf(cell) {
  const parts = [...(cell.querySelector(".state") ?? cell).childNodes];
  const own = parts.filter((part) => !part.matches?.(".sign, small"));
  return own.map((part) => part.textContent).join("").trim();
}

// Says why a row is listed, if that is only for its hidden text.
function showHit(row, words) {
  row.querySelector(".hit")?.remove();
  const seen = row.textContent.toLowerCase();
  const word = words.find((word) => !seen.includes(word));
  for (const cell of word ? row.cells : []) {
    const text = cell.dataset.search ?? "";
    const at = text.toLowerCase().indexOf(word);
    if (at < 0) continue;
    const [start, end] = [Math.max(at - 40, 0), at + word.length];
    const before = (start ? "…" : "") + text.slice(start, at);
    const after = text.slice(end, end + 60) + (text.length > end + 60 ? "…" : "");
    const hit = make("mark", {}, text.slice(at, end));
    return cell.append(make("small", { className: "hit" }, before, hit, after));
  }
}

function enhanceTable(card, name) {
  const table = card.querySelector(":scope > .scroll > table");
  if (!table) return;
  const body = table.tBodies[0];
  const heads = [...table.tHead.rows[0].cells];
  const titles = heads.map((head) => head.textContent);
  const filters = new Map();
  const count = make("span", { className: "note", role: "status" });
  const more = make("button", { type: "button", name: `${name}.rows` }, "Show more");
  const search = searchBox(`${name}.q`, "Search rows", () => showFirst(PAGE_ROWS));
  const further = make("a", { hidden: true });
  const rows = all(body, ":scope > tr").map((row, place) => ({ row, place, texts: [] }));
  const cellText = (entry, index) => (entry.texts[index] ??= textOf(entry.row.cells[index]));
  let limit = Math.max(Number(choices.get(more.name)) || 0, PAGE_ROWS);

  function matches(entry, words, chosen) {
    if (words.length) {
      const whole = (cell) => `${cell.textContent} ${cell.dataset.search ?? ""}`;
      entry.text ??= Array.from(entry.row.cells, whole).join(" ").toLowerCase();
    }
    return words.every((word) => entry.text.includes(word))
      && chosen.every(([index, { value }]) => cellText(entry, index) === value);
  }

  function update() {
    const [words, chosen] = [wordsOf(search), [...filters].filter(([, { value }]) => value)];
    const found = rows.filter((entry) => matches(entry, words, chosen));
    const shown = document.createDocumentFragment();
    body.replaceChildren();
    for (const { row } of found.slice(0, limit)) {
      row.classList.remove("more");
      showHit(row, words);
      shown.append(row);
    }
    body.append(shown);
    more.hidden = found.length <= limit;
    count.textContent = more.hidden ? `${counted(found.length)} of ${counted(rows.length)} rows`
      : `First ${counted(limit)} of ${counted(found.length)} rows`;
    further.hidden = !(card.dataset.searchIn && words.length);
    if (further.hidden) return;
    const address = new URL(card.dataset.searchIn, location);
    address.searchParams.set("table.q", search.value);
    further.href = address;
    further.textContent = "Not every row is here. Search them all (Enter)";
  }

  function showFirst(number) {
    limit = number;
    choose(more.name, limit > PAGE_ROWS && limit);
    update();
  }

  function sortBy(index, direction) {
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[index].ariaSort = direction > 0 ? "ascending" : "descending";
    for (const entry of rows) {
      const { sort } = entry.row.cells[index].dataset;
      entry.key = sort ? Number(sort) : sort ?? cellText(entry, index);
    }
    const order = (a, b) =>
      typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b);
    // Missing values go last in both directions, and ties keep the order that a reload gives.
    rows.sort((a, b) =>
      (a.key === "") - (b.key === "") || direction * order(a.key, b.key) || a.place - b.place);
  }

  heads.forEach((head, index) => {
    const title = titles[index];
    if (rows.length > 1 && title) {
      const button = make("button", { type: "button", name: `${name}.sort.${title}` }, title);
      button.onclick = () => {
        const direction = head.ariaSort === "ascending" ? -1 : 1;
        choose(`${name}.sort`, direction > 0 ? title : `-${title}`);
        sortBy(index, direction);
        update();
      };
      head.replaceChildren(button);
    }
    if (!("filter" in head.dataset)) return;
    const key = `${name}.by.${title}`;
    const values = new Set(rows.map((entry) => cellText(entry, index)));
    if (choices.get(key)) values.add(choices.get(key));
    else if (values.size < 2 || values.size > 200) return;
    const options = [...values].sort(collator.compare).map((value) => new Option(value, value));
    const select = make("select", { name: key, ariaLabel: `Filter by ${title}` });
    select.append(new Option(`${title}: all`, ""), ...options);
    select.value = choices.get(key) ?? "";
    select.onchange = () => {
      choose(key, select.value);
      showFirst(PAGE_ROWS);
    };
    filters.set(index, select);
  });

  const sorted = choices.get(`${name}.sort`);
  const column = titles.findIndex((title) => [title, `-${title}`].includes(sorted));
  if (column >= 0) sortBy(column, titles[column] === sorted ? 1 : -1);
  if (rows.length > 6 || filters.size || search.value || body.querySelector("[data-search]")) {
    more.onclick = () => {
      const next = limit;
      showFirst(limit * 4);
      if (more.hidden) focus(body.rows[next]); // The keyboard would lose its place with the button.
    };
    search.onkeydown = ({ key }) => {
      if (key === "Enter" && !further.hidden) further.click();
    };
    const tools = make("div", { className: "tools" }, search, further, ...filters.values(), count);
    table.parentElement.before(tools);
    table.parentElement.after(make("div", { className: "tools below" }, more));
  }
  update();
}

// Tabs and code

function enhanceTabs(group) {
  const name = nameFor("tab");
  const panels = [...group.children];
  const titles = panels.map((panel) => panel.firstElementChild.textContent);
  const list = make("div", { role: "tablist" });
  const show = (chosen) =>
    panels.forEach((panel, index) => {
      panel.hidden = index !== chosen;
      list.children[index].ariaSelected = index === chosen;
      list.children[index].tabIndex = index === chosen ? 0 : -1;
    });
  const select = (index) => {
    choose(name, index && titles[index]);
    show(index);
  };
  panels.forEach((panel, index) => {
    const id = `${name}-is-${index}`;
    const tab = make("button", { type: "button", role: "tab", id }, titles[index]);
    tab.onclick = () => select(index);
    tab.onkeydown = (event) => {
      const step = { ArrowRight: 1, ArrowLeft: panels.length - 1 }[event.key];
      if (!step) return;
      const next = (index + step) % panels.length;
      select(next);
      list.children[next].focus();
    };
    panel.firstElementChild.remove();
    panel.role = "tabpanel";
    panel.setAttribute("aria-labelledby", id);
    revealers.set(panel, () => select(index));
    list.append(tab);
  });
  group.prepend(list);
  const stem = (title) => title?.replace(/[\d,]+/g, "");
  const exact = titles.indexOf(choices.get(name));
  show(exact >= 0 ? exact : Math.max(titles.map(stem).indexOf(stem(choices.get(name))), 0));
}

function enhanceCode(figure) {
  const button = make("button", { type: "button", ariaLive: "polite" }, "Copy");
  button.onclick = async () => {
    const lines = all(figure, "pre, .source");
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
  const [box, line] = [figure.lastElementChild, figure.querySelector("mark")];
  if (line && boxOf(line).bottom > boxOf(box).bottom) {
    box.scrollTop = boxOf(line).top - boxOf(box).top - box.clientHeight / 2;
  }
}

// Conversations and diffs

const highlight = window.Highlight && new Highlight();
if (highlight) CSS.highlights.set("found", highlight);

// Where the words are, also across the spans that colour a text.
function* rangesIn(item, words) {
  const walker = document.createTreeWalker(item, NodeFilter.SHOW_TEXT);
  const parts = [];
  while (walker.nextNode()) parts.push(walker.currentNode);
  const text = item.textContent.toLowerCase();
  for (const word of words) {
    let [index, passed] = [0, 0];
    const place = (at, within) => {
      while (index < parts.length - 1 && at + within > passed + parts[index].length) {
        passed += parts[index++].length;
      }
      return [parts[index], Math.min(at - passed, parts[index].length)];
    };
    for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + word.length)) {
      const range = new Range();
      range.setStart(...place(at, 1));
      range.setEnd(...place(at + word.length, 0));
      yield range;
    }
  }
}

// Search keeps the steps or files that hold every word, and opens them.
function enhanceItems(card, items, noun, about = "") {
  if (!items.length) return;
  const foldOf = (item) => (item.matches("details") ? item : item.querySelector("details"));
  const count = make("span", { className: "note", role: "status" });
  const search = searchBox(`${nameFor(noun + "s")}.q`, `Search ${noun}s`, () => update(true));
  const texts = [];
  let [ranges, opened] = [[], []];

  function update(typed) {
    const words = wordsOf(search);
    const found = items.filter((item, index) => {
      const has = (word) => (texts[index] ??= item.textContent.toLowerCase()).includes(word);
      item.hidden = !words.every(has);
      return !item.hidden;
    });
    const shown = words.length ? found.slice(0, MOST_OPENED) : [];
    if (typed) {
      opened.forEach((fold) => (fold.open = false));
      opened = shown.map(foldOf).filter((fold) => fold && !fold.open);
      opened.forEach((fold) => (fold.open = true));
    }
    ranges.forEach((range) => highlight?.delete(range));
    ranges = [];
    for (const item of shown) {
      for (const range of rangesIn(item, words)) {
        if (ranges.length >= MOST_HIGHLIGHTS) break;
        if (typed) scrollToHit(range, ranges.at(-1));
        ranges.push(range);
        highlight?.add(range);
      }
    }
    const total = `${counted(items.length)} ${noun}${items.length === 1 ? "" : "s"}`;
    count.textContent = words.length ? `${counted(found.length)} of ${total}` : total + about;
  }

  for (const item of items) {
    revealers.set(item, () => {
      if (!item.hidden) return;
      search.value = "";
      search.oninput();
    });
  }
  const inner = items.map(foldOf).filter(Boolean);
  const allOpen = () => inner.every((fold) => fold.open);
  const button = make("button", { type: "button", name: `${search.name}.all` });
  const label = () => (button.textContent = allOpen() ? "Collapse all" : "Expand all");
  button.hidden = !inner.length;
  button.onclick = () => {
    const open = !allOpen();
    inner.forEach((fold) => (fold.open = open));
  };
  card.addEventListener("toggle", label, true);
  label();
  card.prepend(make("div", { className: "tools" }, search, button, count));
  update(false);
}

// A long output scrolls by itself, so its first hit may be out of sight.
function scrollToHit(range, previous) {
  const box = range.startContainer.parentElement.closest("pre");
  if (!box || box.contains(previous?.startContainer ?? null)) return;
  box.scrollTop += range.getBoundingClientRect().top - box.getBoundingClientRect().top - 60;
}

function enhanceConversation(card) {
  const calls = all(card, ".tool-step").length;
  const failed = all(card, ".tool-step summary .sign.bad").length;
  const about = `, ${counted(calls)} tool call${calls === 1 ? "" : "s"}`;
  const steps = all(card, ":scope > ol > li[id]");
  enhanceItems(card, steps, "step", about + (failed ? `, ${counted(failed)} failed` : ""));
}

// Jumps

function focus(element) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

const targetOf = (link) => document.getElementById(link.hash.slice(1));

function markTarget() {
  document.querySelector(".target")?.classList.remove("target");
  targetOf(location)?.classList.add("target");
}

function jump() {
  markTarget();
  const target = targetOf(location);
  if (!target) return;
  for (let part = target; part; part = part.parentElement) {
    revealers.get(part)?.();
    if (part.matches("details")) part.open = true;
  }
  const fold = target.closest(".conversation li")?.querySelector("details");
  if (fold) fold.open = true;
  const whole = target.matches("section, details, main") || target.offsetHeight > innerHeight / 2;
  target.scrollIntoView({ block: whole ? "start" : "center" });
  focus(target);
}

// Charts. Only the browser knows how wide a label is, so it has the last word on where each goes.

const NAME_PLACES = [0, -15, 15, -30, 30].flatMap((down) => [[1, down], [-1, down]]);
const boxOf = (element) => element.getBoundingClientRect();
const touch = (a, b, gap) => a.left < b.right + gap && b.left < a.right + gap
  && a.top < b.bottom && b.top < a.bottom;

function shortenTo(label, width) {
  const letters = [...(label.dataset.whole ??= label.textContent)];
  label.textContent = label.dataset.whole;
  const needed = label.getComputedTextLength();
  if (needed <= width) return;
  let kept = Math.floor(letters.length * width / needed);
  do label.textContent = `${letters.slice(0, kept).join("")}…`;
  while (kept-- > 1 && label.getComputedTextLength() > width);
}

// Keeps every nth tick, so that those left are evenly spaced.
function thinTicks(ticks, card) {
  ticks.forEach((tick) => tick.removeAttribute("dx"));
  const boxes = ticks.map((tick) => {
    const { left, right } = boxOf(tick);
    const inward = Math.max(card.left + 4 - left, 0) + Math.min(card.right - 4 - right, 0);
    if (inward) tick.setAttribute("dx", inward);
    return boxOf(tick);
  });
  const crowded = (nth) =>
    boxes.some((box, n) => n && n % nth === 0 && touch(box, boxes[n - nth], 8));
  let nth = 1;
  while (crowded(nth)) nth++;
  ticks.forEach((tick, n) => tick.classList.toggle("spare", n % nth > 0));
}

// A name that has no room is left to its point's tooltip and the table.
function placeNames(chart, card) {
  const names = all(chart, "text.name");
  if (!names.length) return;
  const taken = all(chart, "text:not(.name, .spare)").map(boxOf);
  const dots = all(chart, ".plot .dot").map(boxOf);
  for (const name of names) {
    shortenTo(name, card.width / 2 - 24);
    const fits = (others) => ([side, down]) => {
      name.setAttribute("class", `name ${side > 0 ? "start" : "end"}`);
      name.setAttribute("x", 12 * side);
      name.setAttribute("y", down + 4);
      const box = boxOf(name);
      return box.left > card.left + 4 && box.right < card.right - 4
        && !others.some((other) => touch(box, other, 2));
    };
    const placed = NAME_PLACES.some(fits([...taken, ...dots]))
      || NAME_PLACES.slice(0, 6).some(fits(taken));
    if (placed) taken.push(boxOf(name));
    else name.classList.add("spare");
  }
}

const charts = new ResizeObserver((entries) => {
  for (const { target: chart } of entries) {
    const card = boxOf(chart);
    if (!card.width) continue;
    all(chart, ".spare, .minor").forEach((label) => label.classList.remove("spare", "minor"));
    for (const label of all(chart, "text.axis")) {
      shortenTo(label, label.matches(".start") ? card.width - 32 : boxOf(label.parentNode).width);
    }
    thinTicks(all(chart, "text.tick"), card);
    placeNames(chart, card);
  }
});

function enhance(main) {
  [uses, revealers] = [new Map(), new WeakMap()];
  highlight?.clear();
  const tables = all(main, ".table").map((card) => [card, nameFor(titleOf(card), "table")]);
  all(main, "details").forEach(enhanceFold);
  all(main, ".tabs").forEach(enhanceTabs);
  all(main, ".code").forEach(enhanceCode);
  all(main, ".conversation").forEach(enhanceConversation);
  all(main, ".diff").forEach((diff) => enhanceItems(diff, all(diff, ":scope > details"), "file"));
  charts.disconnect();
  all(main, ".chart").forEach((chart) => charts.observe(chart));
  // Innermost first: an outer table takes its later rows out of the document.
  tables.reverse().forEach(([card, name]) => enhanceTable(card, name));
  markTarget();
}

// A newer copy of the page

const LANDMARKS = "[id], [tabindex], a, button, input, select, summary, h2, h3";
const BOXES = "pre, .tall, .scroll, .contents";

// A function that finds the same element in a newer copy.
function twinOf(element, main, selector = LANDMARKS) {
  const sign = (one) => one.tagName + (one.id || one.name || one.getAttribute("href")
    || one.ariaLabel || one.textContent.slice(0, 80).replace(/[\d,]+/g, ""));
  const own = sign(element);
  const alike = (root) => all(root, selector).filter((one) => sign(one) === own);
  const index = alike(main).indexOf(element);
  return (newer) => alike(newer)[index];
}

function replaceMain(newer) {
  const main = document.querySelector("main");
  const top = (element) => element.getBoundingClientRect().top;
  const inSight = (one) => !one.closest(".contents") && one.checkVisibility() && top(one) >= 0;
  const landmarks = scrollY ? all(main, LANDMARKS).filter(inSight).slice(0, 5) : [];
  const places = landmarks.map((one) => [twinOf(one, main), top(one)]);
  const boxes = all(main, BOXES).filter((box) => box.scrollTop || box.scrollLeft)
    .map((box) => [twinOf(box, main, BOXES), box.scrollLeft, box.scrollTop]);
  const active = document.activeElement;
  const focused = main.contains(active) && twinOf(active, main);
  const [x, y, caret] = [scrollX, scrollY, [active.selectionStart, active.selectionEnd]];

  main.replaceWith(newer);
  enhance(newer);

  boxes.forEach(([find, left, down]) => find(newer)?.scrollTo(left, down));
  scrollTo(x, y);
  const [find, was] = places.find(([find]) => find(newer)?.checkVisibility()) ?? [];
  if (find) scrollBy(0, top(find(newer)) - was);
  const twin = focused && focused(newer);
  if (twin) focus(twin);
  if (twin && twin.type === "search") twin.setSelectionRange(...caret);
}

window.trialrun = { replaceMain };

document.addEventListener("DOMContentLoaded", () => {
  enhance(document.querySelector("main"));
  // After Back or a reload, the browser knows better where the reader was.
  if (performance.getEntriesByType("navigation")[0]?.type === "navigate") jump();
});
// A jump within the page makes a history entry, and the reader's state goes along to it and back.
addEventListener("popstate", ({ state }) => {
  if (state?.folds) markTarget();
  else jump();
  save();
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.hash !== location.hash) history.pushState({ folds }, "", link.hash);
  jump();
});
}
