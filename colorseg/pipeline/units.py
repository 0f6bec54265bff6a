"""Areas and lengths as users type them: in pixels, micrometres or millimetres."""

import math
import re
from dataclasses import dataclass

from colorseg.errors import ColorsegError, UsageError
from colorseg.io.formats.pixel_size import Size

_QUANTITY = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(?:px|([uµμm]m)(\^?2|²)?)?\s*")


@dataclass(frozen=True)
class Quantity:
    """A length (`power` 1) or an area (`power` 2). Equal amounts are equal, however spelt."""

    option: str
    power: int
    value: float
    is_physical: bool = False  # in micrometres, else in pixels

    @classmethod
    def parse(cls, option: str, power: int, given: float | str) -> Quantity:
        match = _QUANTITY.fullmatch(str(given).lower())
        if not match or (match[2] and bool(match[3]) != (power == 2)) or float(match[1]) > 1e18:
            like = (
                "an area such as 20um2 or 0.5mm2" if power == 2 else "a length such as 8um or 2mm"
            )
            raise UsageError(f"{option} is a number of pixels, or {like}")
        value = float(match[1]) * (1000**power if match[2] == "mm" else 1)
        return cls(option, power, float(f"{value:.12g}"), bool(match[2]) and value > 0)

    def __str__(self) -> str:
        unit = ("um", "um2")[self.power - 1] if self.is_physical else ""
        return f"{self.value:.12g}{unit}"

    def in_pixels(self, size: Size) -> float:
        if not self.is_physical:
            return self.value
        if not size:
            raise ColorsegError(
                f"{self.option} is {self}, but the file has no pixel size; give --pixel-size"
            )
        return self.value / math.pow(size[0] * size[1], self.power / 2)
