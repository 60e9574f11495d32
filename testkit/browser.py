"""Starts Chromium, for the console's tests and its benchmark. Run as a program, it says whether that can be done."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Error, sync_playwright

PROGRAMS = "chromium", "chromium-browser", "google-chrome"


@contextmanager
def chromium() -> Iterator[Browser]:
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


if __name__ == "__main__":
    try:
        with chromium() as browser:
            print("Chromium", browser.version)
    except Error as error:
        sys.exit(f"Chromium does not start: {error.message.splitlines()[0]}")
