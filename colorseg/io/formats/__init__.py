"""Image files of every format, behind one interface."""
