import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browsers import QUIET, chromium

MARKUP = "<img src=x onerror=\"document.title='run'\"><b>bold</b>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium(), args=QUIET)


@pytest.fixture
def visit(browser):
    """Each tab must raise no error, and ask for nothing but its own address."""
    context, faults = browser.new_context(), []

    def open_tab(page):
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("request", lambda r: r.url.startswith(page.url) or faults.append(r.url))
        tab.goto(page.url)
        expect(tab.locator("#labelling")).to_be_visible()
        return tab

    yield open_tab
    context.close()
    assert faults == []


def press(tab, keys, then):
    """`then` is the caption that shows once the keys have been dealt with."""
    for key in keys.split():
        tab.keyboard.press(key)
    expect(tab.locator("#place")).to_have_text(then)


def cells(path, column="label", count=3):
    return pd.read_csv(path, dtype=str, keep_default_na=False)[column][:count].tolist()


def test_labelling_by_keyboard_with_back_undo_skip_and_a_note(serve, visit, path):
    tab = visit(serve())
    assert tab.inner_text("#text") == cells(path, "text")[0]
    press(tab, "2", "Text 2")
    press(tab, "n", "Text 2")
    tab.keyboard.type("unsure: 1 or 2")
    with tab.expect_response("**/save"):
        tab.keyboard.press("Enter")
    tab.wait_for_timeout(100)
    press(tab, "s", "Text 3")
    press(tab, "1", "Text 4")
    assert cells(path) == ["positive", "NA", "negative"]
    assert cells(path, "notes") == ["", "unsure: 1 or 2", ""]

    press(tab, "u", "Text 3")
    assert cells(path) == ["positive", "NA", ""]
    press(tab, "ArrowLeft", "Text 2 · skipped")
    press(tab, "ArrowLeft", "Text 1 · labelled")
    expect(tab.locator("[aria-pressed=true]")).to_contain_text("positive")
    press(tab, "1", "Text 3")
    assert cells(path) == ["negative", "NA", ""]

    tab.keyboard.down("2")
    expect(tab.locator("#place")).to_have_text("Text 4")
    for _ in range(3):
        tab.keyboard.down("2")  # As when it is held.
    tab.keyboard.up("2")
    tab.reload()
    expect(tab.locator("#place")).to_have_text("Text 4")
    expect(tab.locator("#count")).to_have_text("3 of 250 done")


def test_ratings_codes_and_a_long_list(serve, visit, path):
    codebook = {
        "stars": {"scale": "0 to 10"},
        "topics": {"codes": {"war": "Armed conflict.", "tax": None, "law, order": None}},
        "warmth": {"scale": "0 to 100"},
        "country": [f"land {number}" for number in range(40)],
    }
    tab = visit(serve(codebook=codebook))
    expect(tab.locator("#questions")).to_contain_text("Armed conflict.")
    press(tab, "x 1 2 3 2 Enter 7 2 . 5 Enter / 3 9 Enter", "Text 2")
    press(tab, "0 Enter 9 9 9 Enter", "Text 2")
    press(tab, "Backspace Enter a", "Text 3")
    found = [cells(path, name, 2) for name in codebook]
    assert found == [
        ["10", "0"],
        ["war;law, order", "none"],
        ["72.5", "99"],
        ["land 39", "land 10"],
    ]


def test_slips_of_the_hand_lose_no_answer(serve, visit, path):
    codes = ["joy", "sadness", *(f"code {number}" for number in range(20))]
    tab = visit(serve(codebook={"side": {"scale": "-2 to 2"}, "moods": {"codes": codes}}))
    press(tab, "2 b s", "Text 1")
    expect(tab.locator("#error")).to_contain_text("Skip again")
    press(tab, "/ j o Enter s a d Enter Enter", "Text 2")
    press(tab, "e ArrowLeft", "Text 1 · labelled")
    press(tab, "ArrowRight", "Text 2")
    press(tab, "Enter", "Text 3")
    press(tab, "ArrowLeft", "Text 2 · labelled")
    press(tab, "a 1 Enter", "Text 3")
    assert cells(path, "side", 2) == ["-1", "-2"]
    assert cells(path, "moods", 2) == ["joy;sadness", "joy"]


def test_any_text_is_shown_as_text_and_fits_a_narrow_window(serve, visit):
    table = pd.DataFrame({"text": [f"שלום {MARKUP} {'x' * 300} {'word ' * 2000}"], "by": MARKUP})
    tab = visit(serve(data=table, classes=f"{MARKUP},b", show="by", coder=MARKUP))
    tab.set_viewport_size({"width": 340, "height": 600})
    for place in ("#text", "#shown", "#questions", "#to-name"):
        expect(tab.locator(place)).to_contain_text(MARKUP)
    assert tab.locator("img").count() == 0
    assert tab.eval_on_selector("#text p", "p => getComputedStyle(p).direction") == "rtl"
    assert tab.evaluate("document.documentElement.scrollWidth") == 340
    expect(tab.locator(".choice").first).to_be_in_viewport()
    tab.keyboard.press("Space")
    tab.wait_for_function("() => document.getElementById('text').scrollTop > 50")


def test_a_label_that_cannot_be_saved_keeps_its_text_on_the_screen(serve, visit):
    tab = visit(page := serve())
    page.close()
    tab.keyboard.press("1")
    expect(tab.locator("#error")).to_contain_text("Not saved. Moda does not answer")
    expect(tab.locator("#place")).to_have_text("Text 1")


def test_two_coders_a_ruling_and_the_report(serve, visit, path):
    page = serve(n=20, coder="A")
    tab = visit(page)
    for number in range(1, 20):
        press(tab, "2" if number % 3 else "1", f"Text {number + 1}")
    tab.keyboard.press("2")
    expect(tab.locator("#end-title")).to_have_text("All done")

    tab.click("#to-name")
    tab.fill("#name-input", "B")
    press(tab, "Enter", "Text 5")
    assert tab.locator("[aria-pressed=true]").count() == 0
    press(tab, "1", "Text 10")
    press(tab, "2", "Text 15")
    tab.click("#to-disagreements")
    expect(tab.locator("#disputes")).to_contain_text("A: positive · B: negative")
    press(tab, "Enter", "Text 5 · ruling")
    tab.keyboard.press("2")
    expect(tab.locator("#disputes")).to_contain_text("ruled positive")

    tab.click("#to-end")
    tab.click("#finish")
    expect(tab.locator(".headline")).to_contain_text("Of these 1,500 texts", timeout=60_000)
    expect(tab.locator("body")).to_contain_text("Rulings: 1.")
