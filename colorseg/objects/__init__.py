"""The connected objects of a label image that streams by in bands, in bounded memory."""
