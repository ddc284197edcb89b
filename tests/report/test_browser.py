import html
import json
import re
import shutil
import subprocess

import pytest

from tests.drawn_results import GENE, TRAIT

# The report runs no script, so a second page opens it in frames and says what the browser made of it.
PROBE = """<!DOCTYPE html><meta charset="utf-8"><body><pre></pre>
<iframe src="{uri}" width="1200"></iframe><iframe src="{uri}" width="380"></iframe>
<script>onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({{contentDocument: page}}) => ({{
    mode: page.compatMode,
    headings: [...page.querySelectorAll("h2, h3")].map(heading => heading.innerText),
    decoded: [...page.images].map(image => image.naturalWidth > 0),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    scrolling: [...page.querySelectorAll(".scroll")].filter(box => box.scrollWidth > box.clientWidth).length,
  }})))</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_chromium_shows_every_figure_and_fits_the_page(full_report, tmp_path):
    (tmp_path / "probe.html").write_text(PROBE.format(uri=full_report.as_uri()))
    flags = (
        "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --no-first-run --dump-dom "
        "--disable-background-networking --allow-file-access-from-files --enable-logging=stderr"
    )
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    command = [
        "chromium",
        *flags.split(),
        offline,
        f"--user-data-dir={tmp_path}",
        (tmp_path / "probe.html").as_uri(),
    ]
    browser = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=180)
    desktop, phone = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", browser.stdout)[1]))
    assert "CONSOLE" not in browser.stderr  # where a refused or failed request would show
    assert {"Who was analysed", f"Results for {TRAIT}", f"A closer look at {GENE}"} <= set(
        desktop["headings"]
    )
    assert desktop["decoded"] == [True] * 14 and desktop["mode"] == "CSS1Compat"
    assert (desktop["overflow"], desktop["scrolling"], phone["overflow"]) == (0, 0, 0)
