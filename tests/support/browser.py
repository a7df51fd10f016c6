"""A page in the system's Chromium, with what it logged and what it asked for."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest
from playwright.sync_api import Page, sync_playwright

# Otherwise Chromium calls its makers' hosts at every start.
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@dataclass
class Tab:
    page: Page
    errors: list[str] = field(default_factory=list)
    """Console errors, among them breaches of the page's security policy, and uncaught ones."""
    requests: list[str] = field(default_factory=list)


@contextmanager
def browser_tab(**options):
    """`options` are those of Playwright's `new_page`."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.fail("needs `chromium` on the PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=_FLAGS) as browser,
    ):
        tab = Tab(browser.new_page(**options))
        tab.page.on("console", lambda said: said.type == "error" and tab.errors.append(said.text))
        tab.page.on("pageerror", lambda error: tab.errors.append(str(error)))
        tab.page.on("request", lambda request: tab.requests.append(request.url))
        yield tab
