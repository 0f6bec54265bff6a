"""ROIs: how they are given, read, and matched to images."""
