"""Segment images by colour, in bulk. Each name loads its module on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from colorseg.batch.api import run_batch as run_batch
    from colorseg.errors import ColorsegError as ColorsegError
    from colorseg.io.model_file import load_model as load_model
    from colorseg.io.model_file import save_model as save_model
    from colorseg.locating import locate_edge as locate_edge
    from colorseg.pipeline.arrays import detect as detect
    from colorseg.pipeline.arrays import transform as transform
    from colorseg.scoring import evaluate as evaluate
    from colorseg.train.fit import fit as fit
    from colorseg.train.fusion import fuse as fuse
    from colorseg.train.weights import train_weights as train_weights
else:
    _HOMES = {
        "ColorsegError": "errors",
        "detect": "pipeline.arrays",
        "evaluate": "scoring",
        "fit": "train.fit",
        "fuse": "train.fusion",
        "load_model": "io.model_file",
        "locate_edge": "locating",
        "run_batch": "batch.api",
        "save_model": "io.model_file",
        "train_weights": "train.weights",
        "transform": "pipeline.arrays",
    }
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'colorseg' has no attribute {name!r}")
        return getattr(import_module(f"colorseg.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
