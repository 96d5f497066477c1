"""Running a page's real server, and driving the page."""

import re
import subprocess
import sys
from contextlib import contextmanager

import pytest

BRIGHTNESS = """() => {
    const context = new OffscreenCanvas(1, 1).getContext("2d");
    context.drawImage(document.getElementById("video"), 0, 0, 1, 1);
    return context.getImageData(0, 0, 1, 1).data[0];
}"""


@contextmanager
def serving(program, *arguments, cwd=None):
    """The address that the command prints. It is then killed with no chance to tidy up."""
    command = [sys.executable, "-m", program, *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
        finally:
            server.kill()


@contextmanager
def tabs_of(browser, own=("http://127.0.0.1:", "blob:http://127.0.0.1:", "data:")):
    """Opens tabs in a laptop's window. No script in one may fail, and it may ask nothing of any other address."""
    faults = []
    with browser.new_context(viewport={"width": 1366, "height": 650}) as context:

        def open_tab(address):
            page = context.new_page()
            page.on("pageerror", lambda error: faults.append(error))
            page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent))
            page.goto(address)
            return page

        yield open_tab
    assert faults == []


def drag(page, start, end, *, down=80, release=True):
    """Between two shares of the timeline's width."""
    box = page.locator("#timeline").bounding_box()
    page.mouse.move(box["x"] + start * box["width"], box["y"] + down)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], box["y"] + down, steps=4)
    if release:
        page.mouse.up()


def until(page, condition):
    for _ in range(600):
        if condition():
            return
        page.wait_for_timeout(50)
    pytest.fail("the page never got there")
