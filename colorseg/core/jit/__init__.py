"""Numba kernels, and how they are compiled and cached."""
