import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from colorseg.core.objects import size


def typical_diameter(masks):
    return size.diameter_at(size.inscribed_radii(masks), 0.5)


@given(st.integers(0, 999), st.floats(0.1, 0.99))
def test_the_largest_radius_is_the_peak_of_scipys_distance_transform(seed, share):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).random((40, 55)), 2)
    mask = field < np.quantile(field, share)
    expected = ndimage.distance_transform_edt(np.pad(mask, 1)).max()
    assert size.inscribed_radii([mask]).max() == pytest.approx(expected)


@pytest.mark.parametrize("radius", [6, 20, 150])
def test_specks_and_touching_do_not_change_the_typical_diameter(radius):
    y, x = np.mgrid[: 4 * radius, : 12 * radius]
    mask = np.any([np.hypot(y - 2 * radius, x - 1.8 * k * radius) < radius for k in range(1, 6)], 0)
    mask[1, ::3] = True
    assert typical_diameter([mask, mask & False]) == pytest.approx(2.2 * radius, rel=0.08)


def test_a_thread_gives_its_width_and_nothing_gives_none():
    mask = np.zeros((30, 200), bool)
    assert typical_diameter([mask]) is None
    mask[10:14] = True
    assert typical_diameter([mask]) == pytest.approx(4.4)
