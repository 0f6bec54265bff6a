"""The time from the end of a stroke in `colorseg mark` until its overlay and shares are drawn.

Needs Chromium and the `test` extra. Prints a Markdown table, and exits with 1 if a median is over
a second.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import imagecodecs
import numpy as np
import psutil

from benchmarks.inputs import pictures, slide
from sample_images.generate import dyed_hyphae
from tests.browser import User, chromium, serving

STROKES, MOST_SECONDS = 9, 1.0

STOPWATCH = """() => {
    document.addEventListener("pointerup", () => (window.started = performance.now()), true);
    new MutationObserver(() => {
        if (!window.started || document.body.dataset.busy === "true") return;
        [window.elapsed, window.started] = [(performance.now() - window.started) / 1000, null];
    }).observe(document.body, { attributes: true });
}"""


def measure(browser, image: Path, presses: int) -> tuple[float, list[float], float, float]:
    """Seconds to open it, and for each stroke; the server's CPU time for one, and its memory."""
    model = image.with_name(f"{image.stem}{presses}.json")
    with serving(image, "-o", model, "--no-browser", stderr=subprocess.DEVNULL) as server:
        start, process = time.perf_counter(), psutil.Process(server.pid)
        user = User(browser, server.address)
        opening = time.perf_counter() - start
        user.page.evaluate(STOPWATCH)
        user.add_class("object")
        y, x = np.argwhere(dyed_hyphae(0, shape=(256, 340))[1])[2000].tolist()  # in the first part
        user.zoom((x, y), 12)
        user.press("r")
        user.drag((x - 1, y - 1), (x + 1, y + 1))
        user.press("b", "0", "f")
        user.zoom((1500, 1500), presses)
        seconds, cpu = [], sum(process.cpu_times()[:2])
        for i in range(STROKES):
            user.page.mouse.move(300 + 40 * i, 200)
            user.page.mouse.down()
            user.page.mouse.move(330 + 40 * i, 260, steps=5)
            user.page.mouse.up()
            user.wait()
            seconds.append(user.page.evaluate("window.elapsed"))
            assert "object" in user.shares(), user.page.inner_text("#warnings")
        cpu = (sum(process.cpu_times()[:2]) - cpu) / STROKES
        return opening, seconds, cpu, process.memory_info().rss / 1e6


def main() -> int:
    picture, medians = pictures(None)[0], []
    print("| Image | Opens in | Median | Slowest | Server's CPU | Memory | Load |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as work, chromium() as browser:
        photo, scan = Path(work, "photo.jpg"), Path(work, "slide.tif")
        photo.write_bytes(imagecodecs.jpeg8_encode(picture, 92))
        slide(scan, picture, 32768, 32768)
        for name, image, presses in (
            ("12.5 megapixels, JPEG", photo, 0),
            ("Gigapixel slide, all in view", scan, 0),
            ("Gigapixel slide, zoomed to 75%", scan, 9),
        ):
            opening, seconds, cpu, memory = measure(browser, image, presses)
            medians.append(np.median(seconds))
            times = " | ".join(f"{t:.2f} s" for t in (opening, medians[-1], max(seconds), cpu))
            print(f"| {name} | {times} | {memory:.0f} MB | {os.getloadavg()[0]:.1f} |", flush=True)
    return int(max(medians) > MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
