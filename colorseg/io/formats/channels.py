"""Which samples of a file are red, green and blue."""

from collections.abc import Sequence

from colorseg.errors import ColorsegError
from colorseg.io.formats.raster import DisplayColour, Header


def choose_channels(header: Header, chosen: Sequence[int] | None) -> list[int]:
    """The indices of the samples to read. `chosen` is --channels, counted from 1."""
    colours, count = header.colours, header.channels
    if colours in ("palette", "CMYK"):
        if chosen or (colours == "CMYK" and count < 4):
            raise ColorsegError(f"three channels cannot be picked from this {colours} image")
        return [0] if colours == "palette" else [0, 1, 2, 3]
    if count == 1:
        hint = "; if its pages are channels, say --channels" if header.axes in ("I", "Q") else ""
        raise ColorsegError(f"it is a grey image, and colour is needed{hint}")
    if chosen:
        if max(chosen) > count:
            raise ColorsegError(f"--channels names channel {max(chosen)}, but it has {count}")
        return [channel - 1 for channel in chosen]
    if colours == "channels" and count != 3:
        raise ColorsegError(f"it has {count} grey channels; pick three with --channels")
    return _by_display_colour(header.channel_colours)


def _by_display_colour(colours: Sequence[DisplayColour]) -> list[int]:
    """Channels that are all displayed alike, or have no colours, keep the file's order."""
    if len(colours) != 3 or len(set(colours)) == 1:
        return [0, 1, 2]
    primaries = [c.index(max(c)) if c.count(max(c)) == 1 else -1 for c in colours]
    if sorted(primaries) != [0, 1, 2]:
        shown = ", ".join("#" + bytes(c).hex() if max(c) < 256 else str(c) for c in colours)
        raise ColorsegError(
            f"its channels are displayed in {shown}, not in red, green and blue; say which is "
            "which with --channels, such as 1,2,3"
        )
    return [primaries.index(primary) for primary in range(3)]
