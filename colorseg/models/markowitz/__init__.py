"""The second paper's weights: over colour planes, for edges, and over detectors."""
