"""Time `detect` on each format beside its library's reading alone, as whole processes.

Usage: python -m benchmarks.formats small|large|gigapixel [FORMAT...]
Prints a Markdown table of CPU seconds, with the elapsed seconds of `detect`. CPU time and peak
memory are those of a process and its helpers together: RSS counts a page that they share once for
each, and PSS once in all. Needs Linux.
"""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
SIDE = 32768  # of the gigapixel files
API = (
    "import colorseg, glob, sys; model = colorseg.load_model(sys.argv[1])\n"
    "for path in glob.glob(sys.argv[2] + '/*'): colorseg.detect(model, path)"
)


def writers() -> dict:
    """For each format, its suffix and a function of a path and a picture."""
    import imagecodecs
    import PIL.Image
    import pillow_heif
    import tifffile

    from tests import vendor_files
    from tests.czi_files import Tile, write_czi

    def pillow(**options):
        return lambda path, rgb: PIL.Image.fromarray(rgb).save(path, **options)

    def heic(path, rgb):
        image = pillow_heif.from_bytes("RGB", rgb.shape[1::-1], rgb.tobytes())
        image.save(path, enc_params={"preset": "ultrafast"})

    upright = PIL.Image.Exif()
    upright[274] = 6
    return {
        "TIFF": (".tif", tifffile.imwrite),
        "LZW": (".tif", lambda path, rgb: tifffile.imwrite(path, rgb, compression="lzw")),
        "JPEG": (".jpg", pillow(quality=92)),
        "turned-JPEG": (".jpg", pillow(quality=92, exif=upright)),
        "PNG": (".png", lambda path, rgb: path.write_bytes(imagecodecs.png_encode(rgb, 3))),
        "RGBA-PNG": (".png", lambda path, rgb: PIL.Image.fromarray(rgb).convert("RGBA").save(path)),
        "BMP": (".bmp", pillow()),
        "WebP": (".webp", pillow(method=0)),
        "AVIF": (".avif", pillow(speed=10)),
        "HEIC": (".heic", heic),
        "CZI": (".czi", lambda path, rgb: write_czi(path, [Tile(rgb)])),
        "ND2": (".nd2", lambda path, rgb: vendor_files.write_nd2(path, rgb[None, None], ["A"])),
        "LIF": (".lif", lambda path, rgb: vendor_files.write_lif(path, {"a": (rgb[None], 8, 1)})),
    }


def gigapixel_writers() -> dict:
    import tifffile

    from benchmarks import inputs
    from tests.czi_files import Tile, write_czi

    def mosaic(tile: tuple[int, int], overlap: float):
        ys, xs = (range(0, SIDE - side + 1, round(side * (1 - overlap))) for side in tile)
        return lambda path, rgb: write_czi(
            path, (Tile(rgb[: tile[0], : tile[1]], x, y) for y, x in product(ys, xs))
        )

    def philips(path, rgb):
        inputs.slide(path, rgb, SIDE, SIDE)
        with tifffile.TiffFile(path, mode="r+") as tiff:
            tiff.pages.first.tags["Software"].overwrite("Philips DP v1.0")
            tiff.pages.first.tags["ImageDescription"].overwrite(
                '<?xml version="1.0"?><DataObject ObjectType="DPUfsImport">'
                '<Attribute Name="PIM_DP_SCANNED_IMAGES"><Array>'
                '<DataObject ObjectType="DPScannedImage">'
                '<Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>'
                '<Attribute Name="PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE"><Array>'
                '<DataObject ObjectType="PixelDataRepresentation">'
                '<Attribute Name="DICOM_PIXEL_SPACING">"0.00025" "0.00025"</Attribute>'
                "</DataObject></Array></Attribute></DataObject></Array></Attribute></DataObject>"
            )

    return {
        "CZI": (".czi", mosaic((2048, 2048), 0)),
        "overlapping-CZI": (".czi", mosaic((1200, 1600), 0.1)),
        "Philips": (".tiff", philips),
    }


def read_alone(folder: Path) -> None:
    """Read every pixel with the format's library."""
    paths = sorted(map(str, folder.iterdir()))
    suffix, corners = Path(paths[0]).suffix, list(product(range(0, SIDE, 2048), repeat=2))

    def run(read, items):
        for item in items:
            read(item)

    if suffix == ".tiff":
        import openslide

        slide = openslide.OpenSlide(paths[0])
        run(lambda corner: slide.read_region(corner[::-1], 0, (2048, 2048)), corners)
    elif suffix == ".czi":
        import czifile

        for path in paths:
            with czifile.CziFile(path) as file:
                run(lambda tile: tile.data(copy=False), file.subblocks())
    elif suffix == ".heic":
        import pillow_heif

        run(pillow_heif.read_heif, paths)
    elif module := {".nd2": "nd2", ".lif": "liffile", ".tif": "tifffile"}.get(suffix):
        run(__import__(module).imread, paths)
    else:
        import imagecodecs

        decode = getattr(imagecodecs, suffix[1:].replace("jpg", "jpeg8") + "_decode")
        run(lambda path: decode(Path(path).read_bytes()), paths)


def measure(*arguments: object) -> tuple[float, float, float, float]:
    """Seconds, CPU seconds, and peak megabytes of RSS and of PSS."""
    import psutil

    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # helpers that outlive a worker count too
    start, before, rss, pss = time.perf_counter(), os.times(), 0, 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            memory = [member.memory_full_info() for member in family]
            rss = max(rss, sum(member.rss for member in memory))
            pss = max(pss, sum(member.pss for member in memory))
        time.sleep(0.03)
    psutil.wait_procs(psutil.Process().children())
    if process.returncode:
        raise SystemExit(f"exit code {process.returncode}: {arguments}")
    return (
        time.perf_counter() - start,
        sum(os.times()[2:4]) - sum(before[2:4]),
        rss / 1e6,
        pss / 1e6,
    )


def main(size: str, *chosen: str) -> None:
    import numpy as np

    import colorseg
    from benchmarks import inputs

    picture = inputs.pictures(None)[0]
    count, side = {"small": (300, 512), "large": (16, None), "gigapixel": (1, None)}[size]
    print("| Format | Library | `detect` | API | `detect`, elapsed | RSS, MB | PSS, MB |")
    print("| --- " * 7 + "|")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        model, folder, out = (Path(scratch, name) for name in ("model.json", "in", "out"))
        colorseg.save_model(colorseg.fit(picture), model)
        for view in (picture, picture[..., ::-1], np.rot90(picture)):  # compiles the kernels
            colorseg.detect(colorseg.load_model(model), view)
        for name, (suffix, write) in (writers() if count > 1 else gigapixel_writers()).items():
            if chosen and name not in chosen:
                continue
            folder.mkdir()
            write(folder / f"0{suffix}", picture[:side, :side].copy())
            for index in range(1, count):
                os.link(folder / f"0{suffix}", folder / f"{index}{suffix}")
            alone = measure("-m", "benchmarks.formats", "alone", folder)[1]
            command = "-m", "colorseg", "detect", "-m", model, folder, "-o", out
            elapsed, cpu, rss, pss = measure(*command)
            api = f"{measure('-c', API, model, folder)[1]:.1f}" if count > 1 else ""
            figures = f"{alone:.1f} | {cpu:.1f} | {api} | {elapsed:.1f} | {rss:.0f} | {pss:.0f}"
            print(f"| {name} | {figures} |", flush=True)
            for path in (folder, out):
                shutil.rmtree(path)


if __name__ == "__main__":
    if sys.argv[1] == "alone":
        read_alone(Path(sys.argv[2]))
    else:
        main(*sys.argv[1:])
