"""Opening the dashboard in a browser, and what must hold in each of its views."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

PATIENCE_MS = 60_000
WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 390, "height": 800}

# Whatever lies beside the screen. Preformatted text may, since it scrolls in a box of its own.
_OUT_OF_REACH = """() => [...document.querySelectorAll("header *, main *")]
  .filter((each) => each.checkVisibility() && !each.parentElement.closest("pre, svg, [data-scrolls]"))
  .filter((each) => { const box = each.getBoundingClientRect(); return box.width && (box.left < 0 || box.right > innerWidth); })
  .map((each) => each.outerHTML.slice(0, 120)).slice(0, 5)"""  # noqa: E501
_SERIOUS_FAULTS = """async () => (await axe.run({ resultTypes: ["violations"], preload: false })).violations
  .filter((each) => ["serious", "critical"].includes(each.impact))
  .map((each) => [each.id, each.nodes[0].html.slice(0, 200), each.nodes[0].failureSummary])"""


def _is_error(said):
    return said.type == "error" and not said.text.startswith("Failed to load resource")


@contextmanager
def watched_page(browser, origin):
    """It fails the test if a script throws, the policy is broken, a dialog opens or another host is asked."""
    trouble = []
    with browser.new_context(base_url=origin, viewport=WIDE) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: _is_error(said) and trouble.append(said.text))
        page.on("request", lambda request: request.url.startswith(origin) or trouble.append(request.url))
        yield page
    assert trouble == []


def sign_in(page, secret):
    """Gives the tab a token, as the dialog would. The next `goto` loads the dashboard afresh."""
    page.goto("/healthz")
    page.evaluate("secret => sessionStorage.setItem('serai-token', secret)", secret)


def check_view(page):
    """In the loaded view, axe-core finds no serious fault in either theme, and all of it fits a phone's screen."""
    expect(page.locator("main h1")).to_be_visible()
    expect(page.locator("main[aria-busy], main .working")).to_have_count(0)
    page.evaluate(f"() => {{ {AXE_SCRIPT} }}" if page.evaluate("!window.axe") else "0")
    for theme, size in (("dark", NARROW), ("light", WIDE)):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=theme)
        expect(page.locator("html")).to_have_attribute("data-theme", theme)
        if folder := os.environ.get("SERAI_TEST_SHOTS"):
            name = re.sub(r"\W+", "-", page.url.partition("#/")[2])[:40] or "first"
            page.screenshot(path=Path(folder, f"{name}-{theme}.png"), full_page=True)
        faults = page.evaluate(_SERIOUS_FAULTS)
        assert not faults, f"in the {theme} theme: {faults}"
        if size is NARROW:
            hidden = page.evaluate(_OUT_OF_REACH)
            assert not hidden, f"out of reach at 390 px: {hidden}"
