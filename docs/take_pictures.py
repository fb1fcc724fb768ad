"""Retake the pictures in docs/pictures from the demo."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.app import WAIT, chromium, serving, settle

PICTURES = {
    "case": ("case?case=19952", 800),
    "business": ("case?case=19952&view=business", 640),
    "gates": ("gates?model=can-saturated", 900),
    "gate-cost": ("gates?model=can-saturated&tab=cost", 760),
    "training": ("training?model=can-saturated&against=can", 800),
    "heads": ("heads", 640),
    "compare": ("compare?tab=slices", 720),
    "fields": ("fields?model=can-fields", 760),
    "launch": ("launch?check=cache", 860),
}

with (
    TemporaryDirectory() as cache,  # so that no earlier Launch result is shown
    serving(env=os.environ | {"CANVIZ_CACHE": cache}) as (address, _),
    chromium() as browser,
):
    for name, (path, height) in PICTURES.items():
        page = browser.new_page(viewport={"width": 1280, "height": height})
        page.goto(f"{address}/{path}")
        settle(page)
        if name == "launch":
            page.get_by_role("button", name="Run this check").click()
            page.locator(".js-plotly-plot").wait_for(timeout=WAIT)
        page.wait_for_timeout(2_000)
        page.screenshot(path=Path(__file__).parent / "pictures" / f"{name}.png")
        page.close()
