"""Debian's Chromium, and a console process for it to visit."""

import os
import re
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from tests.support import program

_LOOPBACK_ONLY = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    # rebound.test stands for a name that its owner has pointed at this computer.
    "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_FRUGAL = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    # Each window would load the address bar's own web pages, and each navigation would get a new frame.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,RenderDocument,"
    # That replaces Playwright's list, of which these keep Chromium quiet and its input dependable.
    "AimEnabled,HttpsUpgrades,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,"
    "PaintHolding,PreconnectToSearch,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose",
]
# The busy mark would be drawn again sixty times a second, without a graphics card.
STILL = {"reduced_motion": "reduce"}


@dataclass(frozen=True)
class Console:
    # As printed, with the token.
    url: str
    output: str

    @property
    def origin(self):
        return f"http://{urlsplit(self.url).netloc}"


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = program("chromium-headless-shell")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=_LOOPBACK_ONLY + _FRUGAL) as browser,
    ):
        yield browser


@contextmanager
def running_console(*command, cwd, **settings):
    """Runs a command that prints a console's URL, and stops it afterwards."""
    with subprocess.Popen(
        command, cwd=cwd, env=os.environ | settings, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            output = ""
            while not (url := re.search(r"http://127\.0\.0\.1:\d+/\S+", output)):
                line = process.stdout.readline()
                assert line, f"It ended without printing a URL:\n{output}"
                output += line
            yield Console(url[0], output)
        finally:
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()
