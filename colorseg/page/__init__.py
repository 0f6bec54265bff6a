"""`colorseg mark`: a local page on which the user paints the marks that `fit` learns from."""
