"""The default method: named classes of several colours each, under corrected light."""
