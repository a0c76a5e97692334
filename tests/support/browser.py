"""Real headless Chromium."""

import re
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@contextmanager
def launched():
    with sync_playwright() as playwright:
        # The shell is the same engine with no window around it, which the whole browser draws for each page.
        program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


def fill_form(page, **fields):
    page.select_option("[name=provider]", "sim")
    page.select_option("[name=dataset]", "tiny")
    for name, value in fields.items():
        page.fill(f"[name={name}]", value)
    page.get_by_role("button", name="Estimate").click()


def figure(page, name):
    return page.locator(".figures div", has=page.get_by_text(name, exact=True)).locator("dd")


class Visitor:
    def __init__(self, browser):
        self._browser = browser
        self._contexts = []
        self.errors = []
        self.outside = []

    def open(self, url, **options):
        context = self._browser.new_context(**options)
        self._contexts.append(context)
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("dialog", lambda dialog: (self.errors.append("a dialog opened"), dialog.dismiss()))
        home = urlsplit(url).netloc
        page.on("request", lambda asked: urlsplit(asked.url).netloc in (home, "") or self.outside.append(asked.url))
        page.goto(url)
        return page

    def expect_refusals(self, *statuses):
        """The console reports each request that fails."""
        expected = re.compile(f"Failed to load resource.*({'|'.join(map(str, statuses))})")
        self.errors[:] = [error for error in self.errors if not expected.match(error)]

    def close(self):
        for context in self._contexts:
            context.close()
        assert (self.errors, self.outside) == ([], [])
