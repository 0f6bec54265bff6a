"""Thin readers on optional libraries. They run in a helper process: see `isolation`.

Each module has `open_scenes(path, stack) -> list[Raster]`; `stack` closes the file.
"""
