"""Starts Chromium with no window, and works the dashboard in it."""

import contextlib
import os

import pytest
from servers import program

from serving import eventually
from support import unavailable

try:
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service
except ImportError:
    webdriver = None


@contextlib.contextmanager
def chromium(profile):
    if webdriver is None:
        unavailable("python3-selenium is not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
    for flag in [
        *flags.split(),
        f"--user-data-dir={profile}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service(program("chromedriver")), options=options) as driver:
        yield driver


class Tab:
    def __init__(self, browser):
        self.browser = browser
        self.run = browser.execute_script

    def open(self, url, address=""):
        self.browser.get("about:blank")
        self.browser.get(f"{url}/{address}")
        return self.settle()

    def settle(self):
        """The round trip through a timer lets a change of address be noticed first."""
        ready = """const done = arguments[0]; setTimeout(() => done(!!document.querySelector(
            '#workspace:not([hidden]) #content[aria-busy=false]:not(:has([aria-busy])), #sign-in:not([hidden]) #token:focus')), 20)"""
        eventually(lambda: self.browser.execute_async_script(ready), "the page's content")
        return self

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility()).map(e => e.textContent)"
        return self.run(script, selector)

    def control(self, text, within="body"):
        script = """return [...document.querySelectorAll(arguments[0] + ' :is(a, button)')]
            .find(e => e.checkVisibility() && e.textContent === arguments[1])"""
        return self.run(script, within, text) or pytest.fail(f"no {text} in {self.find(within).text}")

    def click(self, text, within="body"):
        self.control(text, within).click()
        return self.settle()

    def type(self, selector, text):
        self.find(selector).clear()
        self.find(selector).send_keys(text)
        return self.settle()

    def set(self, selector, value):
        script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('change', {bubbles: true}))"
        self.run(script, self.find(selector), value)

    def back(self):
        self.browser.back()
        return self.settle()

    def tiles(self):
        return dict(zip(self.texts(".tile span:first-child"), self.texts(".tile b"), strict=True))

    def crumbs(self):
        return self.texts("#crumbs li")

    def jobs(self):
        return self.texts(".jobs td:first-child > a")

    def notice(self):
        return " / ".join(self.texts("#content .notice > :is(h1, p)"))

    def look_for_news(self):
        self.run("document.dispatchEvent(new Event('visibilitychange'))")
