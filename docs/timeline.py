"""Remakes timeline.png, the README's picture, from timeline.yaml: `make picture`."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

import simulator
from tests.support.browser import chromium, point, visit

HERE = Path(__file__).parent
WINDOW = {"width": 1200, "height": 1200}
MOST_BYTES = 200_000


def main() -> None:
    scenario = replace(simulator.load_scenario(HERE / "timeline.yaml"), name="deploy")
    html = simulator.to_html(simulator.compare(scenario))
    with TemporaryDirectory() as folder, chromium() as browser:
        file = Path(folder, "page.html")
        file.write_text(html, encoding="utf-8")
        with visit(browser, file, WINDOW, device_scale_factor=2) as page:
            page.mouse.move(*point(page.locator("canvas").first, time=0.75, row=7.5 / 13))
            card = page.locator(".timelines").bounding_box()
            height = card["y"] + card["height"] + 12
            picture = page.screenshot(clip={"x": 0, "y": 0, **WINDOW, "height": height})
    # A page has few colours, and a palette makes its picture a third of the size.
    target = HERE / "timeline.png"
    Image.open(BytesIO(picture)).quantize(256, Image.Quantize.MAXCOVERAGE).save(
        target, optimize=True
    )
    assert target.stat().st_size < MOST_BYTES, "the picture has grown too large"


if __name__ == "__main__":
    main()
