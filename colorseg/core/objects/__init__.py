"""Label images as runs, and their connected objects."""
