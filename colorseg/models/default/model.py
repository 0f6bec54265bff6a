"""Named classes of several colours each: the model of `fit`."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np

from colorseg.core.arrays import Array, FloatImage, Floats, Pixels
from colorseg.core.classes import votes
from colorseg.core.classes.boundary import BACKGROUND, Boundary
from colorseg.core.classes.colours import to_roots
from colorseg.core.classes.distance import class_distance
from colorseg.core.classes.table import Tables
from colorseg.core.light.field import Light
from colorseg.core.scene import Scene
from colorseg.errors import ColorsegError, UsageError
from colorseg.models import fields
from colorseg.models.adaptation import Adaptable
from colorseg.models.base import LEFT_OUT, Classified, Json, Origin, Threshold
from colorseg.models.bayes.model import METRICS
from colorseg.models.default.reference import Reference
from colorseg.models.sizes import Sizes
from colorseg.sampling.class_names import check_class_names


@dataclass(frozen=True, eq=False)
class ClassModel(Adaptable):
    """The boundary's classes are the background, then `classes`, then perhaps `ignore`."""

    classes: tuple[str, ...]
    boundary: Boundary
    cap: float  # the most that one pixel's distance weighs in the smoothing
    typical_colours: Floats  # of each of the boundary's classes
    reference: Reference
    scene: Scene
    sigma: float
    sizes: Sizes
    training: dict[str, Any] = field(default_factory=dict)
    format_version: int = 3  # a model keeps that of its file; see `migrate.py`
    light: Light = field(default_factory=Light)  # of the plane at hand
    tables: Tables = field(default_factory=Tables, repr=False)

    method: ClassVar[str] = "default"
    threshold: ClassVar[float] = 0.0
    thresholded: ClassVar[str] = "dp"
    metrics: ClassVar[tuple[str, ...]] = METRICS  # between planes, they are all the same
    images: ClassVar[tuple[str, ...]] = ()

    @property
    def halo(self) -> int:
        return votes.reach(self.sigma)

    def features(
        self, pixels: Pixels, metric: str, index: int = 0, origin: Origin = (0, 0)
    ) -> FloatImage:
        """The distance of each corrected colour to the class's boundary, positive inside it."""
        planes = self.boundary.planes[index + 1]
        return class_distance(self.reference.as_8_bits(pixels), planes, self.light, origin)

    def margins(self, levels: Array, threshold: Threshold) -> Array:
        roots = to_roots(levels / self.reference.step)
        distances = [self.boundary.distance(roots, k + 1) for k in range(len(self.classes))]
        return np.asarray((np.array(distances) - np.reshape(threshold, (-1, 1))) / self.cap)

    def clearness(self, scores: Array, thresholds: Array) -> Array:
        return np.asarray((scores - thresholds) / self.cap)

    def classify(
        self,
        pixels: Pixels,
        threshold: Threshold,
        images: Collection[str] = (),
        origin: Origin = (0, 0),
    ) -> Classified:
        """Each pixel votes for the class whose dp exceeds the threshold; see `votes.py`."""
        cuts = np.nan_to_num(np.atleast_1d(threshold), nan=1000).clip(-1000, 1000)
        table = self.tables.get(tuple(cuts.tolist()), partial(self._ballots, cuts[:, None]))
        cast = table.look_up(self.reference.as_8_bits(pixels), self.light, origin)
        if pixels.valid is not None:
            cast *= pixels.valid
        unit = self.cap / votes.FULL_VOTE
        offsets = np.rint(cuts / unit).astype(np.int16)  # from a vote back to dp
        labels, scores = votes.count_votes(cast, self.sigma, int(offsets[0]))
        if self.format_version > 2 and labels.max() == LEFT_OUT:
            votes.leave_out_rims(cast, self.sigma, labels)
        for label, offset in enumerate(offsets[1:] - offsets[0], start=2):
            if offset:
                scores[labels == label] += offset
        return Classified(labels, scores, score_scale=unit)

    def _ballots(self, cuts: Array, levels: Array) -> Array:
        roots = to_roots(levels)
        classes, distances = self.boundary.nearest(roots, cuts, len(self.classes))
        is_foreign = self.reference.gamut.is_foreign(roots)
        classes[is_foreign | (classes > len(self.classes))] = votes.LEFT_OUT_CLASS
        return votes.ballots(classes, np.where(is_foreign, self.cap, distances), self.cap)

    def to_json(self) -> Json:
        return {
            "kind": "classes",
            "classes": list(self.classes),
            "boundary": asdict(self.boundary),
            "cap": self.cap,
            "sigma": self.sigma,
            "sizes": asdict(self.sizes),
            "typical_colours": self.typical_colours,
            "reference": self.reference.to_json(),
            "scene": asdict(self.scene),
        }

    @classmethod
    def from_json(cls, data: Json) -> ClassModel:
        names = data.get("classes")
        if not names or not isinstance(names, list) or not all(type(n) is str for n in names):
            raise ColorsegError("'classes' must list the names of the classes")
        try:
            check_class_names(names)
        except UsageError as error:
            raise ColorsegError(str(error)) from None
        part = fields.section(data, "boundary")
        count = fields.length(part, "classes")
        owners = fields.numbers(part, "classes", count).astype(np.int64)
        steps = set(np.diff(owners).tolist())
        if owners[0] != BACKGROUND or steps - {0, 1} or owners[-1] - len(names) not in (0, 1):
            raise ColorsegError("the boundary's 'classes' must count up from 0 through every class")
        slopes, offsets = (
            fields.numbers(part, "slopes", count, 3),
            fields.numbers(part, "offsets", count),
        )
        return cls(
            tuple(names),
            Boundary(slopes, offsets, owners),
            fields.number(data, "cap", positive=True),
            fields.numbers(data, "typical_colours", owners[-1] + 1, 3),
            Reference.from_json(data),
            fields.scene(data),
            fields.sigma(data),
            Sizes.from_json(data, len(names)),
            data.get("training", {}),
            data["format_version"],
        )
