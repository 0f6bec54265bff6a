"""What a default model knows of its training images, besides their classes."""

import base64
from dataclasses import asdict, dataclass

import numpy as np

from colorseg.core.arrays import Pixels
from colorseg.core.classes.gamut import Gamut
from colorseg.core.light.palette import Palette
from colorseg.errors import ColorsegError
from colorseg.models import fields

_LARGEST_LOGARITHM = 100


@dataclass(frozen=True, eq=False)
class Reference:
    step: float  # levels over this are on the scale of 8 bits, which the other fields use
    palette: Palette | None  # None if the images are too dark to show their light
    gamut: Gamut
    clipped: float  # the largest share of an image's pixels that was clipped
    icc_profile: bytes  # empty for sRGB
    misfit: float  # of their colours to the palette
    flat: bool  # whether the images were divided by a picture of the empty field
    borderline: float = 0.0  # the share of pixels near a boundary
    area: float = 0.0  # the share of pixels that are object
    depth: float = 0.0  # their mean margin

    def as_8_bits(self, pixels: Pixels) -> Pixels:
        return Pixels(pixels.values, pixels.scale / self.step, pixels.valid)

    def to_json(self) -> fields.Json:
        return asdict(self) | {"icc_profile": base64.b64encode(self.icc_profile).decode()}

    @classmethod
    def from_json(cls, data: fields.Json) -> Reference:
        part = fields.section(data, "reference")
        palette = None
        if part.get("palette") is not None:
            own = fields.section(part, "palette")
            count = fields.length(own, "shares")
            palette = Palette(
                fields.numbers(own, "shares", count, positive=True),
                fields.numbers(own, "means", count, 3),
                fields.numbers(own, "covariances", count, 3, 3),
            )
            if not np.isclose(palette.shares.sum(), 1, atol=0.01):
                raise ColorsegError("the palette's 'shares' must sum to 1")
            if np.abs(palette.means).max() > _LARGEST_LOGARITHM:
                raise ColorsegError("the palette's 'means' must be logarithms of levels")
            if np.linalg.eigvalsh(palette.covariances).min() <= 0:
                raise ColorsegError("a covariance of the palette is not positive definite")
        gamut = fields.section(part, "gamut")
        return cls(
            fields.number(part, "step", positive=True),
            palette,
            Gamut(fields.numbers(gamut, "centres", fields.length(gamut, "centres"), 3)),
            fields.number(part, "clipped"),
            base64.b64decode(part["icc_profile"], validate=True),
            fields.number(part, "misfit"),
            part["flat"] is True,
            fields.number(part, "borderline"),
            fields.number(part, "area"),
            fields.number(part, "depth"),
        )
