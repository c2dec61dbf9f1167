"""The system's Chromium, for tests marked `real`."""

import os
import shutil
from contextlib import contextmanager
from itertools import combinations

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)
PHONE = {"width": 390, "height": 800}


@contextmanager
def chromium():
    found = [shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome")]
    path = os.environ.get("CHROMIUM") or next(filter(None, found), None)
    assert path, "Chromium is missing; run .ci/install/browser.sh"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextmanager
def visit(browser, url, errors=(), site=None, **options):
    """Fails on a console error, a dialog, or a request that leaves the site."""
    context, problems = browser.new_context(**options), []
    tab, home = context.new_page(), site or url.rpartition("/")[0]
    tab.on("console", lambda message: problems.append(message.text))
    tab.on("pageerror", lambda error: problems.append(str(error)))
    tab.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    tab.on("request", lambda sent: sent.url.startswith(home) or problems.append(sent.url))
    tab.goto(url)
    yield tab
    context.close()
    assert [text for text in problems if not any(known in text for known in errors)] == []


def table(tab, name):
    return tab.get_by_role("region", name=name, exact=True)


def title(tab):
    return tab.get_by_role("heading", level=1)


def link(tab, name):
    return tab.get_by_role("link", name=name, exact=True).first


def fits(tab):
    expect(title(tab)).to_be_visible()
    return tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def press(tab, link):
    """Reach it with Tab alone, and follow it."""
    expect(link).to_be_visible()
    for _ in range(150):
        tab.keyboard.press("Tab")
        if link.evaluate("one => one === document.activeElement"):
            with tab.expect_navigation():
                tab.keyboard.press("Enter")
            return
    pytest.fail("the keyboard does not reach it")


def overlapping(labels):
    """Pairs of them, by the browser's boxes. Playwright's own take in the halo round a label."""
    labels.page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    boxes = labels.evaluate_all("all => all.map(a => [a.textContent, a.getBoundingClientRect()])")
    assert len(boxes) > 8
    return [
        (one, other)
        for (one, a), (other, b) in combinations(boxes, 2)
        if all(
            min(a[end], b[end]) - max(a[start], b[start]) > 1
            for start, end in (("left", "right"), ("top", "bottom"))
        )
    ]
