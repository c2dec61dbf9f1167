"""The system's Chromium, for tests marked `real`."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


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
