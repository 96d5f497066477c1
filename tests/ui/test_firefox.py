"""The page in a stock Firefox, which Playwright cannot drive."""

import shutil

import pytest

from tests.pages import serving
from tests.ui.helpers import assert_the_command_writes_the_same


@pytest.fixture
def firefox():
    if not (shutil.which("firefox") and (driver := shutil.which("geckodriver"))):
        pytest.skip("needs firefox and geckodriver on PATH, as from conda-forge")
    webdriver = pytest.importorskip("selenium.webdriver", reason="needs the test extra")
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.set_window_size(1366, 650)
        yield browser


def test_from_choosing_a_video_to_an_export_that_equals_the_command(firefox, folder):
    from selenium.common import StaleElementReferenceException
    from selenium.webdriver import ActionChains
    from selenium.webdriver.support.wait import WebDriverWait

    def find(selector):
        return WebDriverWait(firefox, 60, 0.1).until(lambda _: firefox.find_element("css selector", selector))

    with serving("bgmsep", "ui", "--no-browser") as address:
        firefox.get(address)
        find("[data-is=empty] #file-picker").send_keys(str(folder / "talk.mp4"))
        find("#survey[aria-busy=false]")
        WebDriverWait(firefox, 60).until(lambda _: find("#video").get_property("videoWidth") == 64)
        ActionChains(firefox).drag_and_drop_by_offset(find("#timeline"), 400, 0).send_keys("k").perform()

        def mark_the_music(_):
            """A new span starts a new survey, and the music's bars are away while that runs."""
            find("#survey[aria-busy=false]")
            ActionChains(firefox).double_click(find(".music")).perform()
            return len(firefox.find_elements("css selector", "#spans li")) == 2

        WebDriverWait(firefox, 60, 1, [StaleElementReferenceException]).until(mark_the_music)
        command = find("#command[aria-busy=false]").text
        assert [word for word in command.split() if word.startswith("--")] == ["--only", "--keep"]
        firefox.refresh()
        assert find("#command[aria-busy=false]").text == command
        find("#spans li:last-child button").click()
        command = find("#command[aria-busy=false]").text
        assert "--keep" not in command
        ActionChains(firefox).double_click(find("#export")).perform()
        find("#exporting[data-is=done]")
    assert_the_command_writes_the_same(command, "talk.mp4")
