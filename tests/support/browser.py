"""Real headless Chromium."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@contextmanager
def launched():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        yield browser
        browser.close()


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

    def close(self):
        for context in self._contexts:
            context.close()
        assert (self.errors, self.outside) == ([], [])
