"""Images and ROIs in, a bounded sample of them out."""
