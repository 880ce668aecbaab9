"""Real Chromium, and a running demo to point it at."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page, expect, sync_playwright

from support.centre import Centre
from support.program import Program

DESKTOP, PHONE = {"width": 1280, "height": 860}, {"width": 390, "height": 844}
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
PATIENCE_MS = 90_000


class Demo(Centre):
    """`vocfleet demo`. `link` is the address that signs its opener in."""

    def __init__(self, vocfleet: Program, directory: Path, *arguments: str) -> None:
        super().__init__(vocfleet.with_env(TMPDIR=str(directory)), directory)
        self.link = self.launch("demo", ["demo", "--listen", "127.0.0.1:0", *arguments])
        self.url, self.token = self.link.split("/sign-in?token=")


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "chromium is not on the PATH"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        yield browser
        browser.close()


@contextmanager
def visit(
    browser: Browser, url: str, token: str = "", refusals: tuple[int, ...] = (), **options: Any
) -> Iterator[Page]:
    """A fresh profile at the console. It must end without a dialog, a request to elsewhere, or an error in the
    browser's console, apart from pages that are meant to answer with one of `refusals`."""
    settings: dict[str, Any] = {"viewport": DESKTOP} | options
    context = browser.new_context(base_url=url, **settings)
    context.set_default_timeout(PATIENCE_MS)
    page, problems = context.new_page(), []
    page.on("console", lambda message: problems.append(message.text) if message.type == "error" else None)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: problems.append(f"a dialog: {dialog.message}"))
    page.on("request", lambda request: None if request.url.startswith((url, "data:")) else problems.append(request.url))
    try:
        page.goto(f"/sign-in?token={token}")
        yield page
    finally:
        context.close()
    assert [problem for problem in problems if not any(f"status of {code}" in problem for code in refusals)] == []
