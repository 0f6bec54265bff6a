"""The folder beside the model: a GeoJSON file for each marked image, and the page's own record."""

import hashlib
import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import shapely
from shapely.geometry import mapping, shape

from colorseg.errors import FileError, blame
from colorseg.io.json_file import read_json
from colorseg.io.outputs import atomic
from colorseg.io.outputs.qupath import Place
from colorseg.io.regions import Matcher, Roi
from colorseg.page.inputs import Inputs
from colorseg.page.marks import Mark, Marks
from colorseg.sampling.class_names import SPECIAL_CLASSES
from colorseg.sampling.sources import as_inputs

_RECORD = ".colorseg-mark.json"  # the order of the classes, and what was last saved
_LARGEST = 256 << 20
_DAMAGED = "it is damaged"

log = logging.getLogger(__name__)


class MarksFolder:
    """Writes only over what it has read or written itself, unless `overwrite` allows more."""

    def __init__(self, model: str, inputs: Inputs, overwrite: bool) -> None:
        self.path, self.model = f"{os.path.splitext(model)[0]}_marks", model
        self._inputs, self._overwrite = inputs, overwrite
        self._files: dict[int, str] = {}  # by image
        self._known: dict[str, str] = {}  # the digest of each file, as it was read or written
        self._record_file = os.path.join(self.path, _RECORD)
        self._record: dict[str, list[str]] = {"classes": [], "models": []}
        with blame(self._record_file, _DAMAGED):
            if os.path.exists(self._record_file):
                record = read_json(self._record_file, _LARGEST)
                self._record = {key: list(map(str, record[key])) for key in self._record}
        self._check_model()

    def read(self) -> Marks:
        """The marks of the inputs, from the files that `fit --marks` would give them."""
        matcher, by_image = Matcher(Roi(self.path), self._inputs.found), {}
        for image, item in enumerate(self._inputs.found):
            if roi := matcher.roi_for(item):
                self._files[image] = roi.name
                if marks := self._read_file(roi.name, item.path):
                    by_image[image] = marks
        own = set(map(Path, self._files.values()))
        if others := [file for file in Path(self.path).rglob("*.geojson") if file not in own]:
            log.warning("%s: %d files are for other images, and not used", self.path, len(others))
        found = Marks(by_image=by_image)
        with blame(self.path):
            for name in dict.fromkeys([*self._record["classes"], *(mark.name for mark in found)]):
                found = found if name in SPECIAL_CLASSES else found.with_class(name)
        return found

    def write(self, old: Marks, new: Marks) -> None:
        """Update the files, which hold `old`, to hold `new`."""
        changed = [
            image
            for image in {*old.by_image, *new.by_image}
            if old.by_image.get(image) != new.by_image.get(image)
        ]
        for image in changed:
            self._check_own(self.file_of(image))
        for image in changed:
            file = self.file_of(image)
            if image in new.by_image:
                data = self._to_geojson(file, self._inputs.found[image].path, new.by_image[image])
                atomic.write_once(file, data, overwrite=True)
                self._known[file] = _digest(data)
            else:
                with blame(file):
                    Path(file).unlink(missing_ok=True)
        if old.objects != new.objects:
            self._update_record(classes=list(new.objects))

    def file_of(self, image: int) -> str:
        return self._files.get(image) or self._default_file(image)

    def check_found(self, images: Sequence[int]) -> None:
        """Refuse a file that `fit` would miss, as after a call with other folders of images."""
        items = as_inputs([self._inputs.found[image].path for image in images])
        matcher = Matcher(Roi(self.path), items)
        for image, item in zip(images, items, strict=True):
            if not (roi := matcher.roi_for(item)) or roi.name != self.file_of(image):
                remedy = f"move it to {self._default_file(image)}, and start colorseg mark again"
                raise FileError(self.file_of(image), f"fit would not find it there; {remedy}")

    def _default_file(self, image: int) -> str:
        return os.path.join(self.path, f"{self._inputs.names[image]}.geojson")

    def holds_model(self, data: bytes) -> bool:
        return _digest_of(self.model) == _digest(data)

    def save_model(self, data: bytes) -> None:
        """The record comes first, so that either model is known after a crash between the two."""
        if not self.holds_model(data):
            self._check_model()
        self._update_record(models=[_digest_of(self.model) or "", _digest(data)])
        atomic.write_once(self.model, data, overwrite=True)
        self._update_record(models=[_digest(data)])

    def _check_model(self) -> None:
        if not self._overwrite and _digest_of(self.model) not in (None, *self._record["models"]):
            cause = "it was not saved by this page; choose another -o, or --overwrite replaces it"
            raise FileError(self.model, cause)

    def _check_own(self, file: str) -> None:
        if not self._overwrite and _digest_of(file) not in (None, self._known.get(file)):
            raise FileError(file, "another program has changed it; start colorseg mark again")

    def _update_record(self, **entries: list[str]) -> None:
        self._record |= entries
        atomic.write_once(self._record_file, json.dumps(self._record).encode(), overwrite=True)

    def _read_file(self, file: str, image: str) -> tuple[Mark, ...]:
        if not file.endswith(".geojson"):
            raise FileError(file, f"fit would take it for the marks of {image}; move it away")
        with blame(file, _DAMAGED):
            data = read_json(file, _LARGEST)
            if not (isinstance(data, dict) and "colorseg" in data):
                if self._overwrite:
                    log.warning("%s: not used, and replaced when its image is marked", file)
                    return ()
                raise FileError(
                    file, "it was not written by this page; move it, or --overwrite replaces it"
                )
            origin = os.path.normpath(os.path.join(_real_folder(file), data["colorseg"]["image"]))
            if os.path.exists(origin) and not os.path.samefile(origin, image):
                cause = f"it holds the marks of {origin}, not of {image}; choose another -o"
                raise FileError(file, cause)
            self._known[file] = _digest_of(file) or ""
            return tuple(map(_to_mark, data["features"]))

    @staticmethod
    def _to_geojson(file: str, image: str, marks: Sequence[Mark]) -> bytes:
        path = os.path.join(_real_folder(image), os.path.basename(image))
        collection = {
            "type": "FeatureCollection",
            "colorseg": {"image": os.path.relpath(path, _real_folder(file))},
            "features": [_to_feature(mark) for mark in marks],
        }
        return json.dumps(collection).encode() + b"\n"


def _to_feature(mark: Mark) -> dict[str, Any]:
    """With the properties that QuPath reads."""
    return {
        "type": "Feature",
        "geometry": {**mapping(mark.shape), "plane": mark.place.to_json()},
        "properties": {"objectType": "annotation", "classification": {"name": mark.name}},
    }


def _to_mark(feature: dict[str, Any]) -> Mark:
    geometry, plane = shape(feature["geometry"]), feature["geometry"].get("plane", {})
    if not isinstance(geometry, shapely.Polygon | shapely.MultiPolygon) or not geometry.is_valid:
        raise ValueError("a mark is not a valid polygon")
    place = Place(int(plane.get("t", 0)), int(plane.get("z", 0)))
    return Mark(str(feature["properties"]["classification"]["name"]), geometry, place)


def _real_folder(path: str) -> str:
    return os.path.realpath(os.path.dirname(path))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _digest_of(path: str) -> str | None:
    """None if there is no such file."""
    if not atomic.is_occupied(path):
        return None
    with blame(path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
