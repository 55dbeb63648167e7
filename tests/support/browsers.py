"""Chromium and Firefox, headless and behind one small interface. They open only local files."""

import base64
import io
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

NAMES = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
QUIET_FIREFOX = {
    "marionette.port": 0,  # any free one, which it writes into the profile
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
}


def program(name):
    """A browser on the PATH. Without it a test skips, unless WHYCERT_BROWSERS lists it."""
    found = next(filter(None, map(shutil.which, NAMES[name])), None)
    if found is None:
        required = name in os.environ.get("WHYCERT_BROWSERS", "").split()
        (pytest.fail if required else pytest.skip)(f"needs {name}")
    return found


class Browser:
    def open(self, path, fragment=""):
        self.goto("about:blank")
        self.goto(Path(path).resolve().as_uri() + fragment)
        return self

    def texts(self, selector):
        """The text of each element that is shown, on one line."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((own) => own.checkVisibility()).map((own) => own.innerText)"""
        return [" ".join(text.split()) for text in self.run(script, selector)]

    def style(self, selector, name):
        script = "return getComputedStyle(document.querySelector(arguments[0]))[arguments[1]]"
        return self.run(script, selector, name)

    def boxes(self, selector):
        script = """return [...document.querySelectorAll(arguments[0])]
            .map((own) => own.getBoundingClientRect().toJSON())"""
        return self.run(script, selector)

    def printed(self):
        """The text of each printed page, on one line."""
        pages = PdfReader(io.BytesIO(self.pdf())).pages
        ligatures = str.maketrans({"\ufb00": "ff", "\ufb01": "fi", "\ufb02": "fl"})
        return [" ".join(page.extract_text().translate(ligatures).split()) for page in pages]


class Chromium(Browser):
    """`events` has each dialog, error, console message, and request for anything but a file."""

    def __init__(self, page):
        self.page, self.events = page, []
        self.goto, self.click, self.back, self.pdf = page.goto, page.click, page.go_back, page.pdf
        for event in ("dialog", "pageerror", "console"):
            page.on(event, lambda what: self.events.append(what))
        local = ("file:", "data:")
        page.on("request", lambda own: own.url.startswith(local) or self.events.append(own.url))

    def run(self, script, *arguments):
        return self.page.evaluate(f"(own) => (function () {{ {script} }})(...own)", list(arguments))

    def type(self, selector, text):
        self.page.locator(selector).first.press_sequentially(text)

    def resize(self, width):
        self.page.set_viewport_size({"width": width, "height": 900})


class Firefox(Browser):
    """Playwright cannot drive the ESR, so this speaks Firefox's own protocol, Marionette."""

    def __init__(self, stream):
        self.stream, self.events = stream, []
        self._receive()
        self._send("NewSession")

    def _receive(self):
        size = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(size)))

    def _send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result.get("value")

    def _element(self, selector):
        (handle,) = self._send("FindElement", using="css selector", value=selector).values()
        return handle

    def goto(self, address):
        self._send("Navigate", url=address)

    def back(self):
        self._send("Back")

    def run(self, script, *arguments):
        return self._send("ExecuteScript", script=script, args=arguments)

    def click(self, selector):
        self._send("ElementClick", id=self._element(selector))

    def type(self, selector, text):
        self._send("ElementSendKeys", id=self._element(selector), text=text)

    def resize(self, width):
        self._send("SetWindowRect", width=width, height=900)

    def pdf(self):
        return base64.b64decode(self._send("Print", background=True))


@contextmanager
def chromium(_folder):
    path = program("chromium")
    with sync_playwright() as driver:
        yield Chromium(driver.chromium.launch(executable_path=path, args=QUIET_CHROMIUM).new_page())


@contextmanager
def firefox(folder):
    command = [program("firefox"), "--headless", "--marionette", "--no-remote", "--profile", folder]
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in QUIET_FIREFOX.items())
    (folder / "user.js").write_text("".join(lines))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"HOME": str(folder)}, **quiet) as process:
        try:
            port = folder / "MarionetteActivePort"
            while process.poll() is None and not (port.exists() and port.read_text()):
                time.sleep(0.1)
            address = "127.0.0.1", int(port.read_text())
            with socket.create_connection(address) as link, link.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()
