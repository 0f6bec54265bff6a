"""What is measured of classes, regions and objects, and the columns of the two tables."""
