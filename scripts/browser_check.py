"""Try the course and the built site as a reader would, in Chromium.

python scripts/browser_check.py [FOLDER FOR SCREENSHOTS]

It takes the browser named by $CHROMIUM, or one on the PATH, or else Playwright's own.
"""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, Page, expect, sync_playwright

from cdwm.cli.course import lay_out
from cdwm.course.interaction import WAKE

ROOT = Path(__file__).parent.parent
NOTEBOOK = "02-seeing-is-not-doing.ipynb"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextlib.contextmanager
def jupyter_lab() -> Iterator[str]:
    """A private server on a copy of the course, so that autosave changes nothing here."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder:
        lay_out(Path(folder))
        flags = [
            "--no-browser",
            "--ip=127.0.0.1",
            f"--port={port}",
            "--ServerApp.port_retries=0",
            "--log-level=ERROR",
            "--LabApp.expose_app_in_browser=True",
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
        ]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            flags.append("--allow-root")
        settings = os.environ | {"JUPYTER_TOKEN": token, "JUPYTERLAB_WORKSPACES_DIR": folder}
        command = [sys.executable, "-m", "jupyterlab", *flags]
        with subprocess.Popen(command, cwd=folder, env=settings) as server:
            try:
                for _ in range(600):
                    with socket.socket() as probe:
                        if server.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0:
                            break
                    time.sleep(0.1)
                yield f"http://127.0.0.1:{port}/lab/tree/notebooks/{NOTEBOOK}?token={token}"
            finally:
                server.terminate()


def command(page: Page, name: str) -> None:
    page.evaluate("async name => { await window.jupyterapp.commands.execute(name) }", name)


def scroll_to_dial(page: Page) -> None:
    page.evaluate(
        """async () => {
            const notebook = window.jupyterapp.shell.currentWidget.content;
            const holdsDial = cell => /^dial\\(/m.test(cell.model.sharedModel.source);
            await notebook.scrollToItem(notebook.widgets.findIndex(holdsDial), 'end');
        }"""
    )


def check_reopening(page: Page, pictures: Path | None) -> None:
    """Without its kernel, a dial is a picture and one line, until it is run again."""
    cell = page.locator(".jp-CodeCell", has=page.locator('[class^="still-"]')).first
    line, picture = (cell.get_by_text(WAKE).locator("visible=true"), cell.locator("img:visible"))

    def look(name: str, awake: bool) -> None:
        scroll_to_dial(page)
        expect(line).to_have_count(0 if awake else 1)
        expect(picture).to_have_count(1)
        expect(cell.locator(".noUi-handle:visible").first).to_have_count(1 if awake else 0)
        assert "widget" not in cell.locator(".jp-OutputArea").inner_text()
        if pictures:
            page.screenshot(path=pictures / f"jupyterlab-{name}.png")

    look("awake", awake=True)
    command(page, "docmanager:save")
    page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    look("restarted", awake=False)
    page.reload()
    page.get_by_text("| Idle").wait_for()
    look("reopened", awake=False)
    command(page, "notebook:run-all-cells")
    look("woken", awake=True)
    page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    look("shut-down", awake=False)


def check_course(browser: Browser, pictures: Path | None) -> None:
    page = browser.new_page(viewport={"width": 1300, "height": 1000})
    page.set_default_timeout(120_000)
    with jupyter_lab() as address:
        page.goto(address)
        page.get_by_text("| Idle").wait_for()
        page.locator(".jp-RenderedMarkdown mjx-container").first.wait_for()
        command(page, "notebook:run-all-cells")
        scroll_to_dial(page)
        figure, handle = (
            page.locator("img.widget-image").first,
            page.locator(".noUi-handle").first,
        )
        figure.scroll_into_view_if_needed()
        before, started = figure.screenshot(), time.perf_counter()
        source = figure.get_attribute("src") or ""
        handle.press("End" if handle.get_attribute("aria-valuenow") == "0.0" else "Home")
        redrawn = "old => document.querySelector('img.widget-image').src !== old"
        page.wait_for_function(redrawn, arg=source, timeout=10_000)
        seconds = time.perf_counter() - started
        if pictures:
            page.screenshot(path=pictures / "jupyterlab.png")
        assert figure.screenshot() != before, "The slider moved, and the figure stayed the same."
        errors = page.locator('[data-mime-type="application/vnd.jupyter.stderr"]')
        assert not errors.count(), errors.all_inner_texts()
        check_reopening(page, pictures)
        page.close()
    print(f"{NOTEBOOK} ran in JupyterLab. Its slider redrew the figure in {seconds:.2f} s.")


def check_site(browser: Browser, pictures: Path | None) -> None:
    files = sorted(file for file in (ROOT / "site").rglob("*.html") if file.name != "404.html")
    assert files, "Build the site first."
    page = browser.new_page(viewport={"width": 1300, "height": 1000}, offline=True)
    faults: list[str] = []
    page.on(
        "request",
        lambda r: None if r.url.startswith(("file:", "data:", "blob:")) else faults.append(r.url),
    )
    links, anchors, equations, images = set(), set(), 0, 0
    for file in files:
        page.goto(file.as_uri())
        found = page.evaluate(
            """() => {
                const all = selector => [...document.querySelectorAll(selector)];
                const drawn = box => box.querySelector('math') && !box.textContent.includes('\\\\');
                const prose = all('article p, article td').filter(p => !p.querySelector('code'));
                return {
                    links: all('a[href]').map(a => a.href),
                    ids: all('[id]').map(element => element.id),
                    equations: all('.arithmatex').length,
                    images: all('img').length,
                    faults: [
                        ...all('.arithmatex').filter(x => !drawn(x)).map(x => x.textContent),
                        ...prose.map(p => p.textContent).filter(text => text.includes('$')),
                        ...all('img').filter(image => !image.naturalWidth).map(image => image.src),
                    ],
                };
            }"""
        )
        faults += [f"{file.name}: {fault}" for fault in found["faults"]]
        links |= {link.rstrip("#") for link in found["links"] if link.startswith("file:")}
        anchors |= {file.as_uri(), *(f"{file.as_uri()}#{name}" for name in found["ids"])}
        equations, images = equations + found["equations"], images + found["images"]
        if pictures:
            page.screenshot(path=pictures / f"{file.stem}.png", full_page=True)
    for link in links - anchors:
        path = Path(urllib.request.url2pathname(urllib.parse.urlparse(link).path))
        if path.suffix == ".html" or not path.exists():
            faults.append(f"broken link: {link}")
    assert equations and images and not faults, "\n".join(faults)
    print(
        f"{len(files)} pages, {equations} equations, {images} images and {len(links)} links "
        "work offline."
    )


def check_reading(browser: Browser, pictures: Path | None) -> None:
    """Straight from the disk: search finds a lesson, answers are folded, and braces stretch."""
    page = browser.new_page(viewport={"width": 1300, "height": 1000}, offline=True)
    page.goto((ROOT / "site/index.html").as_uri())
    page.locator(".md-search__input").press_sequentially("abduction")
    expect(page.locator(".md-search-result__link").first).to_be_visible()
    for name in "13-build-the-two-paths", "14-build-the-agent":
        page.goto((ROOT / f"site/notebooks/{name}.html").as_uri())
        expect(page.locator("code", has_text="class parts:")).to_be_hidden()
        expect(page.get_by_text("Spare parts")).to_be_visible()
    page.goto((ROOT / "site/notebooks/10-atari-from-pixels.html").as_uri())
    assert page.evaluate("async () => (await document.fonts.load('1em Maths')).length") == 1
    braces = page.locator("mo", has_text="\N{BOTTOM CURLY BRACKET}")
    widths = braces.evaluate_all("all => all.map(x => x.clientWidth / x.parentNode.clientWidth)")
    assert widths and min(widths) > 0.8, widths
    if pictures:
        braces.last.scroll_into_view_if_needed()
        page.screenshot(path=pictures / "braces.png")
    print(f"Search works from the disk, the spares are folded, and {len(widths)} braces fit.")


def check_phone(browser: Browser, pictures: Path | None) -> None:
    """Each notebook's page, on a narrow screen that asks for the dark theme."""
    page = browser.new_page(
        viewport={"width": 375, "height": 700}, is_mobile=True, color_scheme="dark", offline=True
    )
    dials = wide = 0
    for file in sorted((ROOT / "site/notebooks").glob("*.html")):
        page.goto(file.as_uri())
        expect(page.locator("body")).to_have_attribute("data-md-color-scheme", "slate")
        expect(page.locator("a[download]")).to_have_attribute("href", f"{file.stem}.ipynb")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, file.name
        for box in page.locator("div.arithmatex").all():
            scrolls = box.evaluate("box => box.scrollWidth > box.clientWidth + 2")
            expect(box.locator("+ .scroll-cue")).to_be_visible(visible=scrolls)
            wide += scrolls
        for dial in page.locator(".dial").all():
            image, seen = dial.locator("+ img"), set()
            for control in dial.locator("input").all():
                keys = ["Home", "End"] if control.get_attribute("type") == "range" else ["Space"]
                for key in keys:
                    control.press(key)
                    image.evaluate("image => image.decode()")  # fails if the frame is missing
                    seen.add(image.screenshot())
            assert len(seen) > 1, f"A dial in {file.name} does not move."
            dials += 1
            if pictures:
                page.screenshot(path=pictures / f"phone-{file.stem}.png")
        page.locator(".enlarge:visible").first.click()
        large = page.locator("dialog img")
        large.evaluate("image => image.decode()")
        assert large.evaluate("image => image.clientWidth == image.naturalWidth")
        if pictures:
            page.screenshot(path=pictures / "phone-enlarged.png")
        page.get_by_role("button", name="Close").click()
        expect(large).to_have_count(0)
    assert dials, "No dial has frames. Run scripts/execute_notebooks.py."
    print(f"On a phone, {dials} dials move, figures enlarge, and {wide} wide equations say so.")


if __name__ == "__main__":
    screenshots = Path(sys.argv[1]) if sys.argv[1:] else None
    if screenshots:
        screenshots.mkdir(parents=True, exist_ok=True)
    names = os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        program = next(filter(None, map(shutil.which, names)), None)
        chromium = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        check_reading(chromium, screenshots)
        check_site(chromium, screenshots)
        check_phone(chromium, screenshots)
        check_course(chromium, screenshots)
