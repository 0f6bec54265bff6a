"""The first paper's two Gaussians."""
