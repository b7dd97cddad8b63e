"""The demo and the ablation's page in a real browser."""

import json
import re
import shutil
from urllib.parse import urlparse

import pandas as pd
import pytest
from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait
from serving import free_port, serving
from tiny import MARKUP

import knowledge_bert as kb

pytestmark = pytest.mark.slow


class Browser(webdriver.Chrome):
    def until(self, condition):
        passing = NoSuchElementException, StaleElementReferenceException
        return WebDriverWait(self, 60, 0.1, passing).until(lambda _: condition())

    def found(self, selector):
        return self.until(lambda: self.find_element(By.CSS_SELECTOR, selector))

    def shows(self, selector, text):
        self.until(lambda: text in self.find_element(By.CSS_SELECTOR, selector).text)

    def click(self, text):
        path = f"//button[normalize-space()='{text}']"
        self.until(lambda: [each.click() for each in self.find_elements(By.XPATH, path) if each.is_displayed()][:1])

    def press(self, keys, then):
        ActionChains(self).send_keys(keys).perform()
        self.shows("#sheet", then)


@pytest.fixture
def browse(tmp_path):
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("chromedriver is not installed")
    options, opened = webdriver.ChromeOptions(), []
    for argument in "--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1":
        options.add_argument(argument)
    options.add_argument("--window-size=1200,1400")
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path)})
    options.set_capability("goog:loggingPrefs", {"performance": "ALL"})

    def at(address):
        opened.append(Browser(options, webdriver.ChromeService(driver)))
        opened[-1].get(address)
        return opened[-1]

    yield at
    for each in opened:
        each.quit()


def demo_of(folder):
    return serving("-m", "knowledge_bert.cli", "demo", folder, "--port", free_port())


def luminance(colour):
    shares = [int(each) / 255 for each in re.findall(r"\d+", colour)[:3]]
    linear = [each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in shares]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def test_a_text_stays_text_is_readable_in_the_dark_and_nothing_is_fetched_from_elsewhere(browse, odd_pack):
    with demo_of(odd_pack) as address:
        browser = browse(f"{address}/?__theme=dark")
        assert address.startswith("http://127.0.0.1:") and browser.found("#shown mark").text == "aspirin"  # the example
        browser.found("textarea").clear()
        browser.found("textarea").send_keys(f"Aspirin {MARKUP}")
        browser.until(lambda: not browser.found("#shown").text)
        browser.click("Run")
        browser.shows("#shown", f"aspirin <i>1 → drug {MARKUP} → thing\n{MARKUP}")
        assert f"Aspirin {MARKUP}" in browser.found("#shown").text
        assert not browser.find_elements(By.CSS_SELECTOR, "#shown img, #shown i")
        mark = browser.found("#shown mark")
        dark, light = sorted(luminance(mark.value_of_css_property(each)) for each in ("color", "background-color"))
        assert (light + 0.05) / (dark + 0.05) > 7
    events = [json.loads(each["message"])["message"] for each in browser.get_log("performance")]
    asked = [each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"]
    assert {urlparse(each).hostname for each in asked if each.startswith("http")} == {"127.0.0.1"}


def test_a_sheet_is_coded_by_keys_outlives_a_reload_and_is_seen_by_nobody_else(browse, coder, tmp_path):
    orders = pd.DataFrame({"PO": [f"{each:03}" for each in range(60)], "Notes": MARKUP})
    orders["Description"] = [f"a kettle for room {each}" for each in range(60)]
    orders.to_excel(tmp_path / "orders.xlsx", index=False)

    def upload():
        browser.found("#sheet input[type=file]").send_keys(str(tmp_path / "orders.xlsx"))
        browser.found("#sheet input[value=description]").click()
        browser.click("Read the sheet")

    def row():
        return int(re.match(r"Row (\d+)", browser.found(".review p").text)[1]) - 1

    with demo_of(coder.folder) as address:
        browser, chosen = browse(address), {}
        browser.click("Code a sheet")
        upload()
        browser.shows("#counts", "To review 60")
        assert MARKUP in browser.found("#sheet table").text and not browser.find_elements(By.CSS_SELECTOR, "#sheet img")
        chosen[row()] = browser.found("[data-key='2']").get_attribute("data-label")
        browser.press("2", then="Labelled 1")
        chosen[last := row()] = "(none fits)"
        browser.press("0", then="Labelled 2")
        browser.press(Keys.LEFT, then="Take my choice back")
        assert row() == last

        browser.refresh()
        browser.shows("#counts", "Labelled 2")
        chosen[row()] = "0220"
        ActionChains(browser).send_keys("/rake", Keys.ENTER).perform()
        browser.until(lambda: len(browser.find_elements(By.CSS_SELECTOR, ".candidate")) == 1)
        browser.press("1", then="Labelled 3")

        other = browse(address)
        other.click("Code a sheet")
        other.shows("#sheet", "Upload a sheet")

        browser.click("Close the sheet")
        upload()
        browser.shows("#counts", "Labelled 3")
        browser.click("Download .xlsx")
        browser.until((tmp_path / "orders-coded.xlsx").exists)
    coded = pd.read_excel(tmp_path / "orders-coded.xlsx", dtype=str)
    assert (
        coded[list(orders)].to_numpy().tolist() == orders.to_numpy().tolist()
        and dict(coded["label"].dropna()) == chosen
    )


def test_the_ablations_page_fits_a_phone(browse, drugs, tmp_path):
    flags = {**drugs["text-classification"], "max_steps": 2}
    kb.ablate(**flags, seeds=[0, 1], train_sizes=[8, 16], output_dir=tmp_path)
    browser = browse((tmp_path / "ablation.html").as_uri())
    phone = {"width": 375, "height": 700, "deviceScaleFactor": 2, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 375
    heights = [each.size["height"] for each in browser.find_elements(By.CSS_SELECTOR, "svg text, .tick")]
    assert len(heights) > 10 and min(heights) >= 13
