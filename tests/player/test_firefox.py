"""The page's main path in the system's own Firefox, which Playwright cannot drive."""

import json

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.director_endpoint import completion
from tests.player.pages import MARKUP, PATIENCE
from tests.stores import program

DAY, NIGHT = 110, 70  # mean grey levels that lie between the two
GREY = """
const canvas = stage.shadowRoot.getElementById(arguments[0]);
const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
return data.reduce((sum, value, at) => sum + (at % 4 < 3 ? value : 0), 0) / (data.length * 0.75);
"""
WATCH = """
window.faults = [];
addEventListener("error", ({ message }) => faults.push(message));
addEventListener("unhandledrejection", ({ reason }) => faults.push(String(reason)));
addEventListener("securitypolicyviolation", ({ violatedDirective }) => faults.push(violatedDirective));
stage.addEventListener("frame", ({ detail }) => (window.yaw = detail.pose.yaw));
"""


class Firefox:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def until(self, condition):
        return WebDriverWait(self.driver, PATIENCE, 0.1).until(lambda _: condition())

    def find(self, selector):
        return self.until(lambda: self.driver.find_element("css selector", selector))

    def says(self, selector, text):
        self.until(lambda: text in self.run("return document.querySelector(arguments[0])?.innerText ?? ''", selector))

    def keys(self):
        return ActionChains(self.driver)

    def send(self, mode, text):
        self.until(lambda: self.driver.find_element("xpath", f"//*[@id='mode']//option[.='{mode}']")).click()
        self.find("#words").send_keys(text, Keys.ENTER)


@pytest.fixture
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = str(program("firefox-esr"))
    options.add_argument("--headless")
    options.set_preference("fission.autostart", False)  # Each of its processes takes a second to start.
    options.set_preference("dom.ipc.processPrelaunch.enabled", False)
    with webdriver.Firefox(options, webdriver.FirefoxService(str(program("geckodriver")))) as driver:
        driver.set_window_size(900, 640)
        yield Firefox(driver)


def test_a_world_is_played_changed_talked_to_paused_and_reloaded(player, director, firefox):
    firefox.driver.get(player.url)
    firefox.until(firefox.find("#example-troll").is_displayed)
    firefox.find("#example-troll").click()
    firefox.says("#state", "Live")
    firefox.run(WATCH)
    firefox.until(lambda: firefox.run(GREY, "screen") > DAY)
    firefox.keys().key_down(Keys.ARROW_RIGHT).perform()
    firefox.until(lambda: firefox.run("return window.yaw > 0"))
    firefox.keys().key_up(Keys.ARROW_RIGHT).perform()

    firefox.send("Lasting event", "night falls")
    firefox.until(lambda: firefox.run(GREY, "screen") < NIGHT)
    firefox.keys().send_keys("p").perform()
    firefox.says("#state", "Paused")
    director.answers.append(completion(json.dumps({"line": MARKUP, "event": "frowns", "facts": []})))
    firefox.send("Say to Troll", "May I pass?")
    firefox.says("#log", MARKUP)
    assert firefox.run("return faults") == []

    firefox.driver.refresh()
    firefox.says("#state", "Paused")
    firefox.until(lambda: 0 < firefox.run(GREY, "poster") < NIGHT)
    firefox.find("#pause").click()
    firefox.until(lambda: 0 < firefox.run(GREY, "screen") < NIGHT)
