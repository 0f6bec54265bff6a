"""Peak memory of `detect` on inputs at the limits: python -m benchmarks.limits [WORD]"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import roifile
import tifffile

import colorseg
from benchmarks import inputs
from benchmarks.speed import measure


def write_rois(work: Path) -> None:
    rng = np.random.default_rng(0)
    centres = rng.integers(20, (inputs.WIDTH - 20, inputs.HEIGHT - 20), (20_000, 2))
    ovals = [
        roifile.ImagejRoi(
            roitype=roifile.ROI_TYPE.OVAL, left=x - 9, top=y - 7, right=x + 9, bottom=y + 7
        )
        for x, y in centres.tolist()
    ]
    roifile.roiwrite(work / "ovals.zip", ovals, name=[f"{i}.roi" for i in range(len(ovals))])

    def write_geojson(name: str, rings: np.ndarray) -> None:
        shapes = [{"type": "Polygon", "coordinates": [ring]} for ring in rings.round(2).tolist()]
        (work / name).write_text(json.dumps(shapes))

    def circle(points: int) -> np.ndarray:
        angles = np.linspace(0, 2 * np.pi, points)
        return np.column_stack([np.cos(angles), np.sin(angles)])

    write_geojson("ovals.geojson", centres[:, None] + circle(100) * (9, 7))
    radii = rng.uniform(100, 1500, (100_000, 1))  # each side crosses hundreds of rows
    write_geojson("star.geojson", (circle(100_000) * radii + 1520)[None])
    y, x = np.ogrid[: inputs.HEIGHT, : inputs.WIDTH]
    cells = np.uint16(y // 24 * 170 + x // 24)
    tifffile.imwrite(work / "labels.tif", cells, compression="zlib")


CASES = {  # the folder, the options, and the most memory in MB
    "64 jobs on 160 JPEGs": ("160 JPEG", "--jobs 64", 1200),
    "64 jobs on 40 JPEGs": ("40 JPEG", "--jobs 64", 1200),
    "64 jobs on 40 TIFFs": ("40 TIFF", "--jobs 64", 1200),
    "20,000 ImageJ ovals": ("1 TIFF", "--within ovals.zip", 400),
    "20,000 ImageJ ovals as regions": ("1 TIFF", "--regions ovals.zip", 400),
    "20,000 GeoJSON ovals of 100 points": ("1 TIFF", "--within ovals.geojson", 400),
    "A polygon of 100,000 vertices": ("1 TIFF", "--within star.geojson", 400),
    "21,759 label values as regions": ("1 TIFF", "--regions labels.tif", 400),
}


def main() -> None:
    met = True
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        write_rois(work)
        colorseg.save_model(colorseg.fit(inputs.pictures(None)[0]), work / "model.json")
        for name, (kind, options, most) in CASES.items():
            if not all(word in name for word in sys.argv[1:]):
                continue
            command = [sys.executable, "-m", "colorseg", "detect", "-m", "model.json", "-o", "out"]
            command += [str(inputs.make(kind, work, None)), *options.split()]
            seconds, memory = measure(command, work, by_cpu=False)
            print(f"| {name} | {seconds:.1f} s | {memory:.0f} MB | {most} MB |", flush=True)
            met &= memory <= most
    sys.exit(not met)


if __name__ == "__main__":
    main()
