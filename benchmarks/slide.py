"""Memory and time of `detect` on generated slides with many cells, regions and classes.

Prints a Markdown table, and exits with 1 if a target is missed. The largest slide has a gigapixel,
a million cells and 1,024 regions, and needs about 6 GB of free disk in the temporary folder.
"""

import argparse
import colorsys
import csv
import json
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

import colorseg

TILE, PITCH, RADIUS = 256, 32, 9  # a cell for each 32×32 pixels
GLASS = 238, 236, 240
COLOURS = [
    255 * np.array(colorsys.hsv_to_rgb(k % 8 / 8, 0.75, 0.8 - 0.35 * (k // 8))) for k in range(16)
]
CASES = {  # the options, and the most memory in MB
    "16 classes": ("-m 16.json --table t.csv", 400),
    "cells": (
        "-m 2.json --split --measure shape --save outlines --regions regions.geojson "
        "--table t.csv --objects o.csv",
        500,
    ),
}
MOST_GROWTH = 1.15  # of the time for each pixel, from the smallest slide to the largest


def cells(classes: int, side: int = 4 * TILE) -> tuple[np.ndarray, dict[str, list[tuple]]]:
    """A picture that repeats seamlessly, and a box in some cells of each class.

    A third of the cells touch another, and cells cross the seams of the tiles.
    """
    rng, picture = np.random.default_rng(0), np.full((side, side, 3), GLASS, float)
    dy, dx = np.nonzero(np.hypot(*np.ogrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1]) <= RADIUS)
    boxes: dict[str, list[tuple]] = {f"c{k}": [] for k in range(classes)}
    for y, x in product(range(0, side, PITCH), repeat=2):
        k, gap = int(rng.integers(classes)), PITCH - 2 * RADIUS + 1
        x += -gap if x // PITCH % 3 == 1 and y // PITCH % 2 else 0
        y += int(rng.integers(-2, 3))
        picture[(y + dy - RADIUS) % side, (x + dx - RADIUS) % side] = COLOURS[k * 5 % 16]
        if min(x, y) > PITCH and len(boxes[f"c{k}"]) < 4:
            boxes[f"c{k}"].append((x - 3, y - 3, 6, 6))
    return rng.normal(picture, 2).clip(0, 255).astype(np.uint8), boxes


def write_slide(path: Path, picture: np.ndarray, side: int) -> None:
    period = len(picture)
    tiles = {
        (y, x): imagecodecs.jpeg8_encode(picture[y : y + TILE, x : x + TILE].copy(), 90)
        for y, x in product(range(0, period, TILE), repeat=2)
    }
    data = (tiles[y % period, x % period] for y, x in product(range(0, side, TILE), repeat=2))
    shape, layout = (side, side, 3), {"tile": (TILE, TILE), "compression": "jpeg"}
    tifffile.imwrite(path, data, shape=shape, dtype="u1", **layout)


def write_regions(path: Path, side: int) -> None:
    """A circle in each square of 1024 pixels, which overlaps its neighbours."""
    ring = 560 * np.exp(2j * np.pi * (np.arange(65) % 64) / 64)
    features = [
        {
            "type": "Feature",
            "properties": {"name": f"{x},{y}"},
            "geometry": {
                "type": "Polygon",
                "coordinates": [np.c_[x + ring.real, y + ring.imag].clip(0, side).tolist()],
            },
        }
        for y, x in product(range(512, side, 1024), repeat=2)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def measure(options: str, work: Path, out: str) -> tuple[float, float, float]:
    """Seconds, seconds of processor time, and MB. A small parent keeps our own peak out of it."""
    parent = (
        "import resource, subprocess as s, sys, time; t = time.perf_counter();"
        "s.run(sys.argv[1:], check=True); u = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(time.perf_counter() - t, u.ru_utime + u.ru_stime, u.ru_maxrss / 1024)"
    )
    command = [sys.executable, "-m", "colorseg", "detect", "slide.tif", "-o", out, "--overwrite"]
    line = [sys.executable, "-c", parent, *command, *options.split()]
    seconds, processor, memory = subprocess.check_output(line, cwd=work).split()
    return float(seconds), float(processor), float(memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sides", nargs="*", type=int, default=[8192, 32768])
    sides, met = parser.parse_args().sides, True
    print(
        "| Case | Slide | Objects in the rows | Seconds | Processor ns per pixel | MB |\n"
        + "| --- " * 6
        + "|"
    )
    for name, (options, most_memory) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            work, model = Path(folder), options.split()[1]
            picture, boxes = cells(int(Path(model).stem))
            as_stored = imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(picture, 90))
            colorseg.save_model(colorseg.fit(as_stored, classes=boxes), work / model)
            rates = []
            for side in (1024, *sides):  # the first run compiles the kernels
                write_slide(work / "slide.tif", picture, side)
                write_regions(work / "regions.geojson", side)
                seconds, processor, memory = measure(options, work, "out")
                if side == 1024:
                    continue
                rates.append(processor / side**2 * 1e9)
                with open(work / "t.csv", encoding="utf-8-sig") as table:
                    rows = list(csv.DictReader(table))
                found = sum(int(row["objects"]) for row in rows)
                ok = memory <= most_memory and rates[-1] <= MOST_GROWTH * rates[0]
                ok &= all(row["status"] == "ok" for row in rows)
                figures = f"{found:,} | {seconds:.1f} | {rates[-1]:.1f} | {memory:.0f}"
                print(f"| {name} | {side}² | {figures}{'' if ok else ' **missed**'} |", flush=True)
                met &= ok
    sys.exit(not met)


if __name__ == "__main__":
    main()
