"""The first paper: two Gaussian classes, their boundary, and the distances to it."""
