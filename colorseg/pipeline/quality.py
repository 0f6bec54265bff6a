"""Every n-th pixel of a plane, kept as the blocks go by: for previews, and to check the image."""

import math
from collections.abc import Sequence

import numpy as np

from colorseg.core.arrays import Array, Mask, Pixels
from colorseg.core.scene import Likeness, Scene
from colorseg.errors import ColorsegError
from colorseg.io.formats.image import Image
from colorseg.io.text import Row
from colorseg.tiles import Window

_PROBED = 1500  # pixels


class Lattice:
    """Threads may add windows at the same time, as long as those do not overlap."""

    def __init__(self, frame: Window, step: int, dtype: type, *depth: int) -> None:
        self._frame, self._step = frame, step
        shape = (math.ceil(side / step) for side in frame.shape)
        self.values: Array = np.zeros((*shape, *depth), dtype)

    def places(self, window: Window) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """Where the lattice points of a window lie in it, and in `values`."""
        step, part = self._step, window & self._frame
        if part.is_empty:
            return np.s_[:0, :0], np.s_[:0, :0]
        source, target = [], []
        for near, far in zip(part.within(window), part.within(self._frame), strict=True):
            source.append(slice(near.start + -far.start % step, near.stop, step))
            target.append(slice(math.ceil(far.start / step), math.ceil(far.stop / step)))
        return (source[0], source[1]), (target[0], target[1])

    def add(self, window: Window, values: Array) -> None:
        source, target = self.places(window)
        self.values[target] = values[source]


class Probe:
    """A sample of one plane's colours."""

    def __init__(self, frame: Window, dense: bool) -> None:
        """`dense`: only some of the plane counts, so more points are needed to hit it."""
        step = max(math.isqrt(math.prod(frame.shape) // (_PROBED * (64 if dense else 1))), 1)
        self._colours, self._used = Lattice(frame, step, np.float32, 3), Lattice(frame, step, bool)

    def add(self, window: Window, pixels: Pixels, used: Mask | None) -> None:
        source, target = self._colours.places(window)
        self._colours.values[target] = pixels[source].levels()
        self._used.values[target] = True if used is None else used[source]

    def compare(self, scene: Scene) -> Likeness | None:
        """None if no pixel counts."""
        colours, used = self._colours.values.reshape(-1, 3), np.flatnonzero(self._used.values)
        return (
            scene.compare(colours.take(used[:: len(used) // _PROBED or 1], 0))
            if len(used)
            else None
        )


def judged_rows(image: Image, scene: Scene, planes: Sequence[Likeness | None]) -> list[Row]:
    """Start a row for each plane. Refuse an image that is on another scale than the model."""
    brightest = max(filter(None, planes), key=lambda likeness: likeness.bright, default=None)
    if brightest and scene.range_differs(brightest, image.storage):
        raise ColorsegError(
            f"its colours reach {brightest.bright:.3g} on a scale of 255, and the training images' "
            f"{scene.bright:.3g}; state the range of whichever is off with --bit-depth"
        )
    height, width = image.frame.shape
    rows = []
    for plane, likeness in enumerate(planes, start=1):
        _, unexplained, drift, doubt = likeness or Likeness(0)
        row: Row = {"plane": plane, "status": "ok", "message": None, "width": width}
        row |= {"height": height, "unexplained": unexplained and round(unexplained, 3)}
        rows.append(row | {"drift": drift and round(drift, 2)})
        if doubt:
            warn(rows[-1], doubt)
    return rows


def warn(row: Row, message: str) -> None:
    row["status"], row["message"] = "warning", "; ".join(filter(None, [row["message"], message]))
