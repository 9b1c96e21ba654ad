import shutil

import pytest

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
_NO_GPU = ["--disable-gpu", "--disable-software-rasterizer"]  # emulating one is slow


@pytest.fixture(scope="module")
def browser():
    """For a module only: while Playwright is open, this thread cannot run another event loop."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not on PATH (on Debian: apt-get install chromium)")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*_QUIET, *_NO_GPU])


@pytest.fixture
def page(browser, collector):
    """Fails the test on a script error, a breach of the page's policy, a dialog or a request to another address."""
    faults = []
    context = browser.new_context(base_url=collector.url, timezone_id="UTC", viewport={"width": 1400, "height": 800})
    page = context.new_page()
    own = (collector.url, f"blob:{collector.url}")
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    page.on("console", lambda line: line.type != "error" or "Failed to load" in line.text or faults.append(line.text))
    yield page
    context.close()
    assert faults == []
