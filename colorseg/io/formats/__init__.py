"""Image files of every format, behind one interface.

    search        finds the images in the user's files and folders
    identify      opens a file with the reader of its format, as a `Raster` for each scene
    planes        reads windows of stored samples from those, as a viewer shows them
    image, mask   turn the samples into RGB pixels, or into a mask

The readers are `tiff`, `whole` (PNG, JPEG and the like) and `vendors`.
"""
