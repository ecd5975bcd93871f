"""The main jobs, in a real headless Chromium."""

import csv
import os
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from serving import AWKWARD_NAME, fill, serving
from skimage import data

NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = os.environ.get("SKTEXTON_CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
PATIENCE = 240_000  # Milliseconds. The first run compiles.

pytestmark = pytest.mark.skipif(
    not CHROMIUM, reason="Chromium is not on PATH, and SKTEXTON_CHROMIUM does not name it"
)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory, samples):
    return fill(tmp_path_factory.mktemp("pictures"), samples[0])


@pytest.fixture(scope="module")
def server(pictures):
    with serving("serve", pictures, "--no-browser") as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, server):
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page, faults = context.new_page(), []
        page.set_default_navigation_timeout(PATIENCE)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda sent: sent.url.startswith(server.base) or faults.append(sent))
        page.goto(server.link)
        # With no reload: the page follows the index by itself.
        expect(page.locator('#progress[data-updating=""]')).to_be_attached(timeout=PATIENCE)
        expect(page.locator(".wall li").nth(25)).to_be_attached()
        yield page
    assert faults == []


def search_by(page, name):
    page.get_by_title(f"Search by {name}", exact=True).click(timeout=PATIENCE)
    expect(page.locator("#query h1")).to_have_text(name)


def listed(page, section="#alike"):
    expect(page.locator("body.busy")).to_have_count(0)
    return page.locator(f"{section} bdi").all_text_contents()


def test_a_click_searches_and_marks_steer_and_can_be_undone(page):
    search_by(page, "04.png")
    expect(page.locator("#matches")).to_contain_text("No match")
    first = listed(page)
    assert set(first[:3]) == {"05.png", "06.png", "07.png"}
    assert AWKWARD_NAME in first
    page.get_by_label("More like this: 12.png").click()
    page.get_by_label("Less like this: 05.png").click(
        delay=400
    )  # The first answer comes meanwhile.
    steered = listed(page)
    assert set(first) - set(steered) == {"12.png", "05.png"}
    assert steered.index("13.png") < first.index("13.png") - 2
    page.reload()
    assert listed(page) == steered
    page.get_by_label("Undo the mark on 12.png").click()
    assert set(first) - set(listed(page)) == {"05.png"}
    page.go_back()
    expect(page.locator(".marks li")).to_have_count(2)
    assert listed(page) == steered


def test_a_chosen_photo_and_a_box_on_it(page, tmp_path):
    Image.fromarray(np.hstack([data.astronaut(), 0 * data.astronaut()])).save(tmp_path / "wall.png")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Search by photo").click()
    chooser.value.set_files(tmp_path / "wall.png")
    expect(page.locator("#query h1")).to_have_text("wall.png", timeout=PATIENCE)
    frame = page.locator("#query svg").bounding_box()
    zoom = frame["width"] / 1024
    page.mouse.move(frame["x"] + 100 * zoom, frame["y"] + 50 * zoom)
    page.mouse.down()
    page.mouse.move(frame["x"] + 400 * zoom, frame["y"] + 350 * zoom, steps=3)
    page.mouse.up()
    expect(page.get_by_role("button", name="Whole picture")).to_be_visible()
    hit = page.locator("#matches li", has_text="astronaut.tif")
    outline = np.array(re.split("[ ,]", hit.locator(".line").get_attribute("points")), float)
    np.testing.assert_allclose(outline, [100, 50, 400, 50, 400, 350, 100, 350], atol=8)
    expect(hit.locator("img")).to_have_js_property("naturalWidth", 400)  # Although it is a TIFF.


@pytest.mark.parametrize("way", ["drop", "paste"])
def test_a_dropped_or_pasted_photo(page, pictures, way):
    script = """([way, name, bytes]) => {
        const files = new DataTransfer();
        files.items.add(new File([new Uint8Array(bytes)], name));
        const options = {dataTransfer: files, clipboardData: files, bubbles: true};
        document.body.dispatchEvent(new (way == "drop" ? DragEvent : ClipboardEvent)(way, options));
    }"""
    page.evaluate(script, [way, "notes.txt", list(b"notes")])
    expect(page.get_by_role("status")).to_contain_text("'notes.txt': the file is not an image")
    page.evaluate(script, [way, "mine.png", list((pictures / "08.png").read_bytes())])
    expect(page.locator("#matches bdi").first).to_have_text("08.png", timeout=PATIENCE)


def test_ignore_colour_open_large_copy_and_download(page, pictures):
    search_by(page, "12.png")
    in_colour = listed(page)
    page.get_by_label("Ignore colour").check()
    names = listed(page, "#hits")
    assert listed(page) != in_colour
    page.get_by_label(f"Open large: {names[0]}").click()
    page.keyboard.press("ArrowRight")
    page.reload()
    expect(page.locator("dialog .name")).to_contain_text(["12.png", names[1]])
    page.locator("dialog").get_by_text("Copy path").click()
    expect(page.get_by_role("status")).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == str(pictures / names[1])
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8").splitlines())
    assert [row["id"].removeprefix("./") for row in rows] == names


def test_by_keyboard_alone(page):
    for key in ("Tab", "Enter", "Tab", "ArrowRight", "ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#query h1")).to_have_text("01.png", timeout=PATIENCE)
    before = listed(page)
    page.locator("#alike a").first.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    after = listed(page)
    assert before[0] not in after
    expect(page.get_by_label(f"More like this: {after[0]}")).to_be_focused()
    page.locator("summary").press("Enter")
    page.get_by_label("Right").fill("50")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("box=0%2C0%2C50%2C96"))


def test_every_view_fits_a_phone_and_has_a_dark_form(page):
    page.set_viewport_size({"width": 340, "height": 700})
    search_by(page, AWKWARD_NAME)
    for view, sign in [
        (None, "#alike"),
        ("Duplicates", "text=512\N{MULTIPLICATION SIGN}512, 786.6 kB"),
        ("Groups", ".strip img"),
        ("Files", "table"),
        ("Pictures", ".wall"),
    ]:
        if view:
            page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator(sign).first).to_be_visible(timeout=PATIENCE)
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 20, 23)")


def test_skipped_files_are_listed_and_new_ones_picked_up(page, pictures):
    page.get_by_role("link", name="Files").click()
    expect(page.locator("tbody tr")).to_contain_text("notes.jpg")
    expect(page.locator("tbody tr")).to_contain_text("not an image")
    Image.fromarray(data.cat()).save(pictures / "notes.jpg")
    page.get_by_role("button", name="Look for changes").click()
    expect(page.get_by_text("No file was skipped.")).to_be_visible(timeout=PATIENCE)
    page.get_by_role("link", name="Pictures", exact=True).click()
    search_by(page, "notes.jpg")
