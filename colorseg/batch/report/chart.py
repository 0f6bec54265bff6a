"""An SVG plot of one measure across the batch, in which each dot leads to its image."""

from collections.abc import Iterator, Sequence

import numpy as np

from colorseg.core.arrays import Floats, Mask

_WIDTH, _HEIGHT, _LEFT, _MARGIN = 400, 130, 64, 10
_MOST_LINKS = 1000  # in a larger batch, the usual images are too close to point at


def chart(values: Floats, unusual: Mask, names: Sequence[str], form: str) -> Iterator[str]:
    """The images are in the order of the inputs, so a drift shows. `names` are escaped."""
    known = np.flatnonzero(np.isfinite(values))
    top, median = float(values[known].max()) or 1, float(np.median(values[known]))

    def y_of(value: float) -> int:
        return round(_HEIGHT - _MARGIN - (_HEIGHT - 2 * _MARGIN) * value / top)

    def x_of(index: int) -> int:
        return round(_LEFT + (_WIDTH - _LEFT - _MARGIN) * (index + 0.5) / len(values))

    yield f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}">'
    for value in (0, top):
        yield f'<path class="axis" d="M{_LEFT} {y_of(value)}H{_WIDTH}"/>'
        yield f'<text x="{_LEFT - 6}" y="{y_of(value) + 4}">{form.format(value)}</text>'
    linked = known if len(known) <= _MOST_LINKS else np.flatnonzero(unusual)[:_MOST_LINKS]
    dots = {(x_of(i), y_of(values[i])) for i in np.setdiff1d(known, linked).tolist()}
    yield f'<path class="dots" d="{"".join(f"M{x} {y}h0" for x, y in sorted(dots))}"/>'
    yield f'<path class="median" d="M{_LEFT} {y_of(median)}H{_WIDTH}"/>'
    for i in sorted(linked.tolist(), key=lambda i: bool(unusual[i])):
        look = 'r="4.5" class="unusual"' if unusual[i] else 'r="3"'
        yield f'<a href="#i{i}" tabindex="-1"><circle cx="{x_of(i)}" cy="{y_of(values[i])}" {look}>'
        yield f"<title>{names[i]}: {form.format(values[i])}</title></circle></a>"
    yield "</svg>"
