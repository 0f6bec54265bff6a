"""Which pages of a TIFF are the image, and how they stack."""

import math
import struct
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import TiffFile, TiffPage, TiffPageSeries

from colorseg.core.arrays import Array
from colorseg.errors import ColorsegError
from colorseg.io.formats.tiff_page import PageReader

_SLIDES = ("svs", "ndpi", "scn", "bif", "philips", "qpi")
_EXTRAS = ("label", "macro", "overview", "thumbnail")


@dataclass(frozen=True)
class Stack:
    pages: Array  # of PageReader, with an axis for each letter of `axes`
    axes: str


def find_stack(tiff: TiffFile) -> Stack:
    """The pages at full resolution: never a pyramid level, a thumbnail or a label."""
    count = len(tiff.pages)
    if not count or _chain_is_broken(tiff):
        raise ColorsegError("the file is cut short: a TIFF directory is missing")
    first = tiff.pages.first
    if tiff.is_ome and _spans_files(tiff):
        tiff.is_ome = False  # each file of a set is an input of its own
    declared = (tiff.imagej_metadata or {}).get("images", 1)
    if declared > count and declared != first.samplesperpixel * count:
        room = (tiff.filehandle.size - first.dataoffsets[0]) // first.nbytes
        if count > 1 or not first.is_final or room < declared:
            raise ColorsegError(f"the file is cut short: it declares {declared} planes")
    if count == declared == 1 and not tiff.is_ome and "truncated" not in first.description:
        return Stack(np.array(PageReader(first)), "")

    main = max(tiff.series, key=lambda series: _area(series.keyframe))
    if any(getattr(tiff, f"is_{kind}") for kind in _SLIDES):
        return _stack(main)
    stacks = [_stack(series) for series in tiff.series if _is_appended(series, main)]
    return stacks[0] if len(stacks) == 1 else _appended(stacks)


def ome_pixels(tiff: TiffFile, page: TiffPage) -> dict[str, str]:
    """The attributes of the page's Pixels element, if there is one."""
    for element in _ome_elements(tiff, "Pixels"):
        if element.get("SizeX") == str(page.imagewidth):
            return element.attrib
    return {}


def _ome_elements(tiff: TiffFile, name: str) -> list[ElementTree.Element]:
    if not tiff.pages.first.is_ome:
        return []
    return ElementTree.fromstring(tiff.pages.first.description).findall(f".//{{*}}{name}")


def _spans_files(tiff: TiffFile) -> bool:
    names = {element.get("FileName") for element in _ome_elements(tiff, "UUID")}
    return len(names) > 1 or bool(_ome_elements(tiff, "BinaryOnly"))


def _chain_is_broken(tiff: TiffFile) -> bool:
    """tifffile stops quietly at a directory it cannot read. The last one must point to none."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    pointer = tiff.filehandle.read(tiff.tiff.offsetsize)
    return len(pointer) < tiff.tiff.offsetsize or struct.unpack(
        tiff.tiff.offsetformat, pointer
    ) != (0,)


def _area(page: TiffPage) -> int:
    return page.imagelength * page.imagewidth


def _is_appended(series: TiffPageSeries, main: TiffPageSeries) -> bool:
    page, first = series.keyframe, main.keyframe
    if series is main:
        return True
    if page.is_reduced or page.is_mask or any(word in series.name.lower() for word in _EXTRAS):
        return False
    aspects = page.imagewidth * first.imagelength, first.imagewidth * page.imagelength
    is_smaller_copy = 3 * _area(page) < _area(first) and math.isclose(*aspects, rel_tol=0.05)
    return not is_smaller_copy


def _stack(series: TiffPageSeries) -> Stack:
    key = series.keyframe
    if series.is_truncated:
        pages = [PageReader(key, i * key.nbytes) for i in range(series.size // key.size)]
    else:
        found: list[Any] = list(series.pages)
        if any(page is None for page in found) or len(found) * key.size < series.size:
            raise ColorsegError("the file is cut short: it has fewer planes than it declares")
        pages = [PageReader(page.aspage()) for page in found]
    leading = len(series.shape) - key.ndim
    shape, axes = series.shape[:leading], series.axes[:leading]
    if series.shape[leading:] != key.shape or math.prod(shape) != len(pages):
        shape, axes = (len(pages),), "Q"
    axes = "".join(axis for axis, size in zip(axes, shape, strict=True) if size > 1)
    return Stack(np.array(pages).reshape(shape).squeeze(), axes)


def _appended(stacks: list[Stack]) -> Stack:
    """Join series into one flat stack, in the order of the file, with their channels."""
    rows = []
    for stack in stacks:
        pages = (
            np.moveaxis(stack.pages, stack.axes.index("C"), -1)
            if "C" in stack.axes
            else stack.pages[..., None]
        )
        rows += pages.reshape(-1, pages.shape[-1]).tolist()
    if len({len(row) for row in rows}) > 1:
        raise ColorsegError("its images differ in their channels; save each to its own file")
    pages = np.array(sorted(rows, key=lambda row: row[0].page.index))
    return Stack(pages, "IC") if pages.shape[1] > 1 else Stack(pages[:, 0], "I")
