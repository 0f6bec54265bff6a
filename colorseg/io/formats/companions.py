"""Slides that are several files: MRXS with its folder, and DICOM with a file for each level."""

import os
from functools import lru_cache
from typing import NamedTuple

from colorseg.io.formats.identify import suffix_of


class DicomFile(NamedTuple):
    path: str
    series: str
    width: int  # of its level; 0 for a label, an overview or a thumbnail
    planes: int  # focal planes times optical paths


def companions(path: str) -> list[str]:
    """The other files that make up a slide. Empty for an image that is one file."""
    if suffix_of(path) == ".mrxs":
        return _files_in(os.path.splitext(path)[0])
    if suffix_of(path) == ".dcm":
        return sorted(file.path for file in dicom_series(path) if file.path != path)
    return []


def main_file(path: str) -> str:
    """The file that stands for the slide that `path` is a part of; else `path` itself."""
    series = dicom_series(path) if suffix_of(path) == ".dcm" else []
    return series[0].path if series else path


def is_slide_folder(folder: str) -> bool:
    """Whether it holds the data of an MRXS file beside it."""
    return any(os.path.isfile(folder + suffix) for suffix in (".mrxs", ".MRXS"))


def dicom_series(path: str) -> list[DicomFile]:
    """The files in the folder of `path` that belong to its slide, the full resolution first."""
    if not (own := _read_dicom(path)):
        return []
    others = {file for file in _files_in(os.path.dirname(path)) if suffix_of(file) == ".dcm"}
    files = filter(None, map(_read_dicom, others | {path}))
    return sorted((f for f in files if f.series == own.series), key=lambda f: (-f.width, f.path))


def _files_in(folder: str) -> list[str]:
    try:
        paths = (os.path.join(folder, n) for n in os.listdir(folder or ".") if n[0] != ".")
        return sorted(filter(os.path.isfile, paths))
    except OSError:
        return []


def _read_dicom(path: str) -> DicomFile | None:
    """None for a file that cannot be read as part of a slide. It then fails by its own name."""
    try:
        return _read_dicom_header(path, os.stat(path).st_ctime_ns) if os.path.isfile(path) else None
    except OSError:
        return None


@lru_cache(1 << 16)
def _read_dicom_header(path: str, changed_at: int) -> DicomFile | None:
    try:
        from pydicom.filereader import read_partial

        with open(path, "rb") as file:  # all that is needed precedes the long lists of frames
            tags = read_partial(file, stop_when=lambda tag, *_: tag >= 0x52000000)
        width = int(tags.TotalPixelMatrixColumns) if tags.ImageType[2] == "VOLUME" else 0
        planes = tags.get("TotalPixelMatrixFocalPlanes", 1) * tags.get("NumberOfOpticalPaths", 1)
        return DicomFile(path, str(tags.SeriesInstanceUID), width, planes)
    except Exception:  # pydicom is not installed, or raises what it likes on a damaged file
        return None
