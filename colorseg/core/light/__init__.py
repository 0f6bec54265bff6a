"""The light of a plane, and how it is estimated."""
