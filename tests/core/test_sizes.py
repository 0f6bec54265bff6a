import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from colorseg.core.classes import sizes


def typical_diameter(masks):
    return sizes.diameter(np.concatenate([*map(sizes.inscribed_radii, masks)]))


@given(st.integers(0, 999), st.floats(0.1, 0.99))
def test_the_largest_radius_is_the_peak_of_scipys_distance_transform(seed, share):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).random((40, 55)), 2)
    mask = ndimage.binary_fill_holes(field < np.quantile(field, share))
    expected = ndimage.distance_transform_edt(np.pad(mask, 1)).max()
    assert sizes.inscribed_radii(mask).max() == pytest.approx(expected)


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


@pytest.mark.parametrize("hole", [0, 3, 6, 9])
def test_a_hollow_object_has_the_diameter_of_a_full_one(hole):
    distance = np.hypot(*np.mgrid[-20:20, -20:20])
    assert typical_diameter([(distance < 12) & (distance >= hole)]) == pytest.approx(26.4)


def test_the_gaps_in_a_sheet_of_cells_do_not_make_it_one_object():
    y, x = np.mgrid[:200, :200] % 20 - 9.5
    assert typical_diameter([np.hypot(y, x) < 10.5]) == pytest.approx(23, rel=0.1)


@given(st.integers(0, 999))
def test_the_areas_of_objects_are_scipys(seed):
    mask = np.random.default_rng(seed).random((20, 30)) < 0.4
    labels = ndimage.label(mask, np.ones((3, 3)))[0][mask]
    assert np.array_equal(sizes.object_areas(mask), np.bincount(labels)[labels])
