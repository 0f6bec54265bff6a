"""Models as JSON."""

import hashlib
import json
import os
import re

from colorseg.errors import ColorsegError, blame
from colorseg.io.json_file import read_json
from colorseg.io.outputs.atomic import write_once
from colorseg.models import NEWEST_FORMAT, READERS, Model, fields, migrate

_LARGEST = 64 << 20


def save_model(model: Model, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a model as JSON. A file with other contents is replaced only with `overwrite`."""
    write_once(os.fspath(path), to_bytes(model), overwrite)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model of any kind."""
    with blame(path, "the model is damaged"):
        data = read_json(os.fspath(path), _LARGEST)
        if not isinstance(data, dict) or not isinstance(data.get("format_version"), int):
            raise ColorsegError("not a colorseg model: it has no format_version")
        if data["format_version"] > NEWEST_FORMAT:
            raise ColorsegError(
                f"format_version {data['format_version']} is from a newer colorseg; upgrade"
            )
        read = READERS[fields.choice(data, "kind", *READERS, required=True)]
        model = read(migrate.upgraded_model(data))
        json.dumps(model.training, allow_nan=False)  # `model_hash` must be able to write it
    return model


def model_hash(model: Model) -> str:
    """The SHA-256 of the file that `save_model` writes, however an editor has saved it since."""
    return hashlib.sha256(to_bytes(model)).hexdigest()


def to_bytes(model: Model) -> bytes:
    data = {"format_version": model.format_version, **model.to_json(), "training": model.training}
    data = migrate.stored_model(data)
    text = json.dumps(data, indent=2, allow_nan=False, default=lambda array: array.tolist())
    # A list of numbers goes on one line. Strings hold no raw line break, so none is touched.
    return re.sub(
        r"\[\n[-+\d.e,\s]+\]", lambda m: json.dumps(json.loads(m[0])), text + "\n"
    ).encode()
