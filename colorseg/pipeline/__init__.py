"""One image and a model in, feature images, masks and numbers out."""
