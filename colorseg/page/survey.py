"""Try the latest model on every image, in a thread, to find the one that it fits worst."""

import threading
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from colorseg.core.arrays import spread_out
from colorseg.core.classes.colours import to_roots
from colorseg.errors import ColorsegError
from colorseg.io.formats.views import view_of
from colorseg.models import ClassModel
from colorseg.page.inputs import Inputs
from colorseg.tiles import Window

_START_DELAY = 0.7  # seconds after a new model, in which its overlay has the cores to itself
_MOST_PLANES = 3  # of a stack


class Misfit(NamedTuple):
    """How badly a model fits a plane. The greater of two is the worse."""

    is_warned: bool
    unfamiliar: float  # the share that is left out as foreign, plus the table's `unexplained`
    plane: int
    reason: str


class Survey:
    """Of one model. It starts with the images that the one before it fitted worst."""

    def __init__(self, inputs: Inputs, model: ClassModel, before: Survey | None) -> None:
        self.misfits: dict[int, Misfit | None] = {}  # by image; None if it cannot be read
        order = before._order if before else range(len(inputs.found))
        earlier, unknown = before.misfits.copy() if before else {}, Misfit(False, 0, 0, "")
        self._order: list[int] = sorted(
            order, key=lambda i: earlier.get(i) or unknown, reverse=True
        )
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(inputs, model), daemon=True)
        self._thread.start()

    def stop(self, wait: bool = False) -> None:
        self._stopped.set()
        if wait:
            self._thread.join()

    def worst(self, current: int, marked: Collection[int]) -> tuple[int, Misfit] | None:
        """Of the other images so far. One that has marks is offered only when all have."""
        others = [(i, m) for i, m in self.misfits.copy().items() if m and i != current]
        return max(others, key=lambda item: (item[0] not in marked, item[1]), default=None)

    def _run(self, inputs: Inputs, model: ClassModel) -> None:
        self._stopped.wait(_START_DELAY)
        for index in self._order:
            if self._stopped.is_set():
                return
            try:
                self.misfits[index] = misfit_of(inputs, index, model)
            except ColorsegError:  # the page names the cause when the image is opened
                self.misfits[index] = None


def misfit_of(inputs: Inputs, index: int, model: ClassModel) -> Misfit | None:
    """By the checks of `detect`, on about a thousand pixels. None if no pixel counts."""
    misfits, reference = [], model.reference
    with inputs.open(index) as (stored, within):
        stack = inputs.recipe(model).prepared(stored)
        for plane in spread_out(stack.planes, _MOST_PLANES).tolist():
            view = view_of(stack.at(plane), plane)
            if within:
                points = zip(view.y.tolist(), view.x.tolist(), strict=True)
                used = [within.read(plane, Window(y, x, y + 1, x + 1)).item() for y, x in points]
                view = view._replace(levels=view.levels[used], y=view.y[used], x=view.x[used])
            if not len(view.levels):
                continue
            adapted, check = model.adapt(stack.at(plane), plane)
            report, levels = check(view, model.threshold), view.under(adapted.light)
            foreign = np.mean(reference.gamut.is_foreign(to_roots(levels / reference.step)))
            unexplained = report.unexplained or 0
            reason = f"{max(foreign, unexplained):.1%} of it is unlike the marked images"
            reason = "; ".join(report.warnings) or reason
            misfits.append(Misfit(bool(report.warnings), foreign + unexplained, plane, reason))
    return max(misfits, default=None)
