// Keeps an open page up to date. It asks for the page itself, and gets 304 until that has changed.
"use strict";
{
const PAUSE = 1000;
const PATIENCE = 60000;
const PARTS = ["header.top", "main", "body > footer"];
const OFFLINE = "The server has stopped, or cannot be reached. This page may be out of date.";

const sourcesOf = (page) => PARTS.map((part) => page.querySelector(part).outerHTML);
const pinnedOf = ({ body }) => body.dataset.pinned && new URL(body.dataset.pinned, location);
// This file runs before report.js has enhanced the page.
let [sources, version, pinned] = [sourcesOf(document), document.body.dataset.version, pinnedOf(document)];

function* textNodes() {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) yield walker.currentNode;
}

// A function that selects the same text in a newer copy, if it is still there.
function rememberSelection() {
  const selection = getSelection();
  if (selection.isCollapsed) return () => {};
  const range = selection.getRangeAt(0);
  const before = [...textNodes()];
  const chosen = before.filter((node) => node.data.trim() && range.intersectsNode(node));
  if (!chosen.length) return () => {};
  const end = (node, container, offset, otherwise) => {
    const alike = (nodes) => nodes.filter((one) => one.data === node.data);
    const index = alike(before).indexOf(node);
    return (nodes) => [alike(nodes)[index], node === container ? offset : otherwise];
  };
  const ends = [
    end(chosen[0], range.startContainer, range.startOffset, 0),
    end(chosen.at(-1), range.endContainer, range.endOffset, chosen.at(-1).length),
  ];
  return () => {
    const after = [...textNodes()];
    const [first, last] = ends.map((find) => find(after));
    if (first[0] && last[0]) selection.setBaseAndExtent(...first, ...last);
  };
}

function replace(old, newer) {
  const link = old.contains(document.activeElement) && document.activeElement.textContent;
  old.replaceWith(newer);
  [...newer.querySelectorAll("a")].find((one) => one.textContent === link)?.focus({ preventScroll: true });
}

function show(page) {
  const [newer, reselect] = [sourcesOf(page), rememberSelection()];
  const changed = [...document.querySelectorAll(".choice select")]
    .filter((select) => select.selectedOptions[0]?.defaultSelected === false);
  PARTS.forEach((part, index) => {
    if (newer[index] === sources[index]) return;
    if (part === "main") trialrun.replaceMain(page.querySelector(part));
    else replace(document.querySelector(part), page.querySelector(part));
  });
  for (const { id, value } of changed) {
    const select = document.getElementById(id);
    if (select && [...select.options].some((option) => option.value === value)) select.value = value;
  }
  reselect();
  document.title = page.title;
  [sources, version, pinned] = [newer, page.body.dataset.version, pinnedOf(page)];
}

// A swap would lose a click that has begun, or close a list of choices.
const isBusy = () => document.querySelector(CSS.supports("selector(:open)") ? ":active, select:open" : ":active");
const isReading = () =>
  scrollY || location.search || location.hash || !getSelection().isCollapsed
  || document.activeElement !== document.body;

// Null if it has not changed. A proxy whose server has gone answers too, but with no version.
async function ask(address, known) {
  const headers = known ? { "If-None-Match": `"${known}"` } : {};
  const answer = await fetch(address, { headers, cache: "no-store", signal: AbortSignal.timeout(PATIENCE) });
  if (answer.status === 304) return null;
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (!page.body.dataset.version) throw new TypeError("not the viewer's answer");
  if (!answer.redirected) return page;
  location.replace(answer.url + location.hash);
  return null;
}

async function refresh() {
  let page = await ask(location.href, version);
  if (!page || isBusy()) return;
  // The front page follows the newest run, but never takes a reader away from the one before.
  if (pinned && pinned.href !== pinnedOf(page)?.href && isReading()) {
    page = await ask(pinned);
    if (!page) return;
    history.replaceState(history.state, "", pinned + location.search + location.hash);
  }
  show(page);
}

async function poll() {
  const [began, notice] = [performance.now(), document.getElementById("offline")];
  let text = "";
  if (!document.hidden) {
    await refresh().catch(() => (text = OFFLINE));
    if (notice.textContent !== text) notice.textContent = text;
  }
  // A page that is slow to make is asked for less often, to leave the processor to the run.
  setTimeout(poll, PAUSE + (text ? 0 : Math.min(3 * (performance.now() - began), 15000)));
}

setTimeout(poll, PAUSE);
}
