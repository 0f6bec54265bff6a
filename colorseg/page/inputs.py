"""The images of one call, the options that say how to read them, and the `fit` of their marks."""

import logging
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from colorseg.errors import FileError, blame
from colorseg.io.answers import Question
from colorseg.io.formats.image import Image, Reading, open_image
from colorseg.io.formats.search import Found
from colorseg.io.formats.window_cache import CachedPath, WindowCache
from colorseg.io.regions import Matcher, Region, Roi, Within
from colorseg.models import ClassModel
from colorseg.models.fit import fit
from colorseg.pipeline.options import ImageOptions
from colorseg.pipeline.recipe import Recipe
from colorseg.sampling.sources import as_inputs
from colorseg.study.check import draw_questions

_DRAWN_BYTES = 500 << 20  # of the files that one round of questions reads, if they are several

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FitCall:
    """One call of `fit`, to run or to print as a command."""

    images: Sequence[str]
    options: dict[str, Any]  # keywords of `fit`; a list is an option that is repeated

    def run(self, jobs: int | None, cache: WindowCache | None = None) -> ClassModel:
        model = fit([_source(path, cache) for path in self.images], jobs=jobs, **self.options)
        assert isinstance(model, ClassModel)
        return model

    def command(self, output: str) -> str:
        words = ["colorseg", "fit", *(f"./{p}" if p.startswith("-") else p for p in self.images)]
        for name, given in self.options.items():
            for value in given if isinstance(given, list) else filter(None, [given]):
                text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
                words += [f"--{name.replace('_', '-')}", text]
        return shlex.join([*words, "-o", output])


class Inputs:
    def __init__(
        self,
        paths: Sequence[str],
        *,
        within: Sequence[str] = (),
        outside: Sequence[str] = (),
        bit_depth: int | None = None,
        channels: tuple[int, ...] | None = None,
        flat: str | None = None,
        jobs: int | None = None,
    ) -> None:
        self.found: list[Found] = as_inputs(paths)
        self.reading = Reading(bit_depth, channels)
        self.jobs = jobs
        self._options: ImageOptions = {"bit_depth": bit_depth, "channels": channels, "flat": flat}
        self._limits = {
            name: {text: Matcher(Roi.parse(text), self.found) for text in texts}
            for name, texts in (("within", within), ("outside", outside))
        }
        self._within_for = Within.parse(list(within), list(outside)).matcher(self.found)

    @cached_property
    def names(self) -> list[str]:
        """Of each image, under the folder that holds them all."""
        return [os.path.join(item.subfolder, os.path.basename(item.path)) for item in self.found]

    @contextmanager
    def open(
        self, index: int, cache: WindowCache | None = None
    ) -> Iterator[tuple[Image, Region | None]]:
        """An image as it is stored, and the pixels of it that count."""
        item = self.found[index]
        with ExitStack() as stack, blame(item.path):
            image = stack.enter_context(open_image(_source(item.path, cache), self.reading))
            yield image, stack.enter_context(self._within_for(item).over(image))

    def recipe(self, model: ClassModel) -> Recipe:
        """`detect` with its defaults."""
        return Recipe.from_options(model, **self._options)

    def draw(self, model: ClassModel, count: int, seed: int) -> list[Question]:
        """Questions about a random part of the images, less those that cannot be read."""
        items, size = list[Found](), 0
        for index in np.random.default_rng(seed).permutation(len(self.found))[:count]:
            with suppress(OSError):
                size += os.path.getsize(self.found[index].path)
            if items and size > _DRAWN_BYTES:
                break
            items.append(self.found[index])
        while True:
            paths = [item.path for item in items]
            try:
                return draw_questions(model, paths, count, seed, jobs=self.jobs, **self._for(items))
            except FileError as error:
                if error.path not in paths or len(paths) == 1:
                    raise
                log.warning("%s; it gets no questions", error)
                del items[paths.index(error.path)]

    def fit_call(self, indices: Sequence[int], marks: list[str], answers: list[str]) -> FitCall:
        """For some of the images. The files of `answers` bring in their own."""
        items = [self.found[index] for index in indices]
        options = {"marks": marks, "answers": answers, **self._for(items)}
        return FitCall([item.path for item in items], options)

    def _for(self, items: Sequence[Found]) -> dict[str, Any]:
        """The options for some of the images. An ROI that is for none of those is left out."""
        limits = {
            name: [text for text, matcher in matchers.items() if any(map(matcher.roi_for, items))]
            for name, matchers in self._limits.items()
        }
        return {**limits, **self._options}


def _source(path: str, cache: WindowCache | None) -> str | CachedPath:
    return CachedPath(path, cache) if cache else path
