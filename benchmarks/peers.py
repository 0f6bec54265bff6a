"""What a lab would write instead, each a process of its own: peers.py NAME INPUTS OUTPUTS

Each imports only what it needs, and uses every core. They are timed, not scored.
"""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Files = list[Path]
NORMAL = [-0.8, 0.1, 0.6]


def each(work: Callable[[Path], object], files: Files) -> None:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for _ in pool.map(lambda file: work(file) is None, files):
            pass


def load(file: Path):
    if file.suffix.lower() in (".png", ".jpg", ".jpeg"):
        import imagecodecs

        png = file.suffix.lower() == ".png"
        return (imagecodecs.png_decode if png else imagecodecs.jpeg8_decode)(file.read_bytes())
    import tifffile

    return tifffile.imread(file, maxworkers=1)


def decode(files: Files, out: Path) -> None:
    each(load, files)


def floor(files: Files, out: Path) -> None:
    """Decode, and write a float for each pixel."""
    import tifffile

    each(lambda f: tifffile.imwrite(out / f"{f.stem}.tif", load(f)[..., 1].astype("f4")), files)


def _vips(files: Files, out: Path, formula: Callable) -> None:
    import pyvips

    for file in files:
        pages = {"n": -1} if file.stem.startswith("stack") else {}
        image = pyvips.Image.new_from_file(str(file), access="sequential", **pages)
        big = image.width * image.height > 10**9
        formula(image).write_to_file(str(out / f"{file.stem}.tif"), bigtiff=big)


def vips_linear(files: Files, out: Path) -> None:
    _vips(files, out, lambda rgb: rgb.recomb([NORMAL]).linear(1, 40))


def vips_quadratic(files: Files, out: Path) -> None:
    matrix = [[0.02, 0.01, -0.01], [0.01, -0.03, 0.0], [-0.01, 0.0, 0.02]]
    _vips(files, out, lambda rgb: (rgb.recomb(matrix).linear(1, NORMAL) * rgb).bandmean() + 40)


def _opencv(files: Files, out: Path, segment: Callable) -> None:
    import cv2
    import tifffile

    def work(file: Path) -> None:
        is_tiff = file.suffix == ".tif"
        mask = segment(cv2, load(file) if is_tiff else cv2.imread(str(file), cv2.IMREAD_COLOR_RGB))
        deflate = {"compression": "zlib", "compressionargs": {"level": 1}}
        tifffile.imwrite(out / f"{file.stem}.tif", mask, **deflate)

    each(work, files)


def _linear_mask(cv2, rgb):
    """A linear score, smoothed and cut, all in 8 bits."""
    import numpy as np

    score = cv2.transform(rgb, np.array([[0.4, 0.3, -2.6, 345]]))
    return cv2.threshold(cv2.GaussianBlur(score, (9, 9), 1.5), 127, 255, cv2.THRESH_BINARY)[1]


def opencv_mask(files: Files, out: Path) -> None:
    """A mask, and the number of its objects."""

    def segment(cv2, rgb):
        cv2.connectedComponents(mask := _linear_mask(cv2, rgb))
        return mask

    _opencv(files, out, segment)


def opencv_split(files: Files, out: Path) -> None:
    """The watershed of OpenCV's tutorial, from the cores of the distance transform."""

    def segment(cv2, rgb):
        mask = _linear_mask(cv2, rgb)
        cores = cv2.inRange(cv2.distanceTransform(mask, cv2.DIST_L2, 5), 15, 1e9)
        markers = cv2.connectedComponents(cores)[1]
        markers[mask == 0] = markers.max() + 1
        cv2.watershed(rgb, markers)
        return mask

    _opencv(files, out, segment)


def opencv_snr(files: Files, out: Path) -> None:
    """The second paper's chain, with a fixed threshold."""
    import numpy as np

    def segment(cv2, rgb):
        rgb = rgb.astype("f4")
        weights, channels = np.array([NORMAL]), cv2.split(rgb)
        t = cv2.transform(cv2.cvtColor(rgb * (1 / 255), cv2.COLOR_RGB2Lab), weights)
        t += cv2.transform(rgb, weights)
        t += cv2.divide(cv2.transform(rgb, 99 * weights), cv2.transform(rgb, np.ones((1, 3))) + 1)
        for extreme in (cv2.min, cv2.max):
            t = cv2.scaleAdd(extreme(extreme(*channels[:2]), channels[2]), 0.3, t)
        g = cv2.GaussianBlur(t, (13, 13), 1.5)
        r = cv2.sqrBoxFilter(t, cv2.CV_32F, (3, 3)) + g * (g - 2 * cv2.boxFilter(t, -1, (3, 3)))
        snr = cv2.divide(g, cv2.sqrt(np.abs(cv2.GaussianBlur(r, (13, 13), 1.5))))
        return cv2.inRange(snr, 30, 70)

    _opencv(files, out, segment)


def sklearn_fit(files: Files, out: Path) -> None:
    from sklearn.mixture import GaussianMixture

    GaussianMixture(n_components=2, random_state=1).fit(load(files[0]).reshape(-1, 3) * 1.0)


def sklearn_import(files: Files, out: Path) -> None:
    import sklearn.mixture  # noqa: F401
    import tifffile  # noqa: F401


def numpy_import(files: Files, out: Path) -> None:
    import numpy  # noqa: F401


if __name__ == "__main__":
    name, inputs, outputs = sys.argv[1:]
    Path(outputs).mkdir(exist_ok=True)
    globals()[name](sorted(Path(inputs).iterdir()), Path(outputs))
