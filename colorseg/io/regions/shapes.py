"""What a file of drawn annotations holds, whichever program wrote it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from colorseg.core.polygons import Figure

IGNORE, BACKGROUND = "ignore", "background"

# What QuPath and labelme call the two special classes.
_SPECIAL_CLASSES = {"Ignore*": IGNORE, "__ignore__": IGNORE, "_background_": BACKGROUND}


class Position(NamedTuple):
    """Where in a stack a shape was drawn, counted from 0. None stands for all."""

    time: int | None = None
    slice: int | None = None
    plane: int | None = None  # counted through the whole stack


@dataclass(frozen=True, eq=False, slots=True)
class Shape:
    figures: Sequence[Figure]  # the shape is their union; points and lines have none
    number: int  # its place in the file, from 1
    name: str = ""
    label: str = ""  # its class, as the file spells it
    position: Position = Position()  # noqa: RUF009

    @property
    def class_name(self) -> str:
        return _SPECIAL_CLASSES.get(self.label, self.label)

    @property
    def is_hole(self) -> bool:
        """Whether it was drawn to take pixels away from other shapes."""
        return self.label == IGNORE or self.label in _SPECIAL_CLASSES


@dataclass(frozen=True)
class Drawing:
    shapes: list[Shape]
    size: tuple[int, int] | None = None  # height and width of the image, if the file says
    layered: bool = False  # later shapes cover earlier ones of another class
    unrotated: bool = False  # drawn on the pixels as a TIFF stores them, without its orientation
