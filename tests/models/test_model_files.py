"""Default model files: they keep the model whole, and a damaged one gets one clear error."""

import json
import re
from functools import reduce
from operator import getitem

import numpy as np
import pytest

import colorseg
from colorseg import ColorsegError
from colorseg.models.file import to_bytes
from tests.painting import (
    BLUE_BOX,
    BROWN_BOX,
    brown_model,
    lit,
    nuclei,
    two_stain_model,
    vignette,
)  # fmt: skip

MODELS = {
    "classes": two_stain_model,
    "weights": lambda: brown_model("weights"),
    "ignore": lambda: colorseg.fit(nuclei()[0], classes={"a": BROWN_BOX, "ignore": BLUE_BOX}),
    "dark": lambda: colorseg.fit(np.uint8(nuclei()[1] == 1)[..., None] * np.uint8([9, 200, 30])),
}
PICTURE = lit(nuclei(1)[0], 0.8 * vignette(0.3))
MISSING = object()
WRONG = [MISSING, None, "text", [], {}, -1, 0, 1e-12, 1e12, 10**400, float("nan")]


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_gives_the_same_results_from_its_file(tmp_path, kind):
    model = MODELS[kind]()
    colorseg.save_model(model, tmp_path / "m.json")
    loaded = colorseg.load_model(tmp_path / "m.json")
    assert to_bytes(loaded) == (tmp_path / "m.json").read_bytes() and loaded.format_version == 3
    before, after = (vars(colorseg.detect(m, PICTURE)) for m in (model, loaded))
    np.testing.assert_equal(after, before)


def places(data, path=()):
    """The path to every value, but only to the first item of a list."""
    keys = data if isinstance(data, dict) else [0] if isinstance(data, list) and data else []
    for key in keys:
        yield (*path, key)
        yield from places(data[key], (*path, key))


@pytest.mark.parametrize("kind", ["classes", "weights"])
def test_any_damaged_value_gets_one_line_or_does_no_harm(tmp_path, kind):
    whole, file, faults = json.loads(to_bytes(MODELS[kind]())), tmp_path / "m.json", []
    whole["training"] = {}
    text = json.dumps(whole)
    for *parents, key in places(json.loads(text)):
        if parents == ["weights"] and key != "R":
            continue
        for wrong in WRONG:
            data = json.loads(text)
            parent = reduce(getitem, parents, data)
            parent[key] = wrong
            if wrong is MISSING:
                del parent[key]
            file.write_text(json.dumps(data))
            try:
                colorseg.detect(colorseg.load_model(file), PICTURE[:32, :32], jobs=1)
            except ColorsegError as error:
                if "\n" in str(error) or not re.search(r"m\.json|the model's", str(error)):
                    faults.append((*parents, key, wrong, str(error)))
            except Exception as error:
                faults.append((*parents, key, wrong, repr(error)))
    assert not faults, "\n".join(map(str, faults))


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["../a", "b"], "file name"), (["a", "A"], "same files"), (["a", "b", "c"], "every class")],
)
def test_class_names_in_a_file_are_checked_too(tmp_path, names, cause):
    data = json.loads(to_bytes(two_stain_model())) | {"classes": names}
    (tmp_path / "m.json").write_text(json.dumps(data))
    with pytest.raises(ColorsegError, match=cause):
        colorseg.load_model(tmp_path / "m.json")
