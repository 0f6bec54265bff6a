"""Writers of small files in vendors' formats, with no more in them than their libraries need."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile


def write_lif(path, images):
    """`images` maps a name to RGB slices (z, y, x, 3), their bits, and metres per pixel."""
    elements, blocks = "", b""
    for index, (name, (slices, bits, size)) in enumerate(images.items()):
        depth, height, width, _ = slices.shape
        rows = slices[..., ::-1].reshape(depth, height, -1).view(np.uint8)
        rows = np.pad(rows, [(0, 0), (0, 0), (0, -rows.shape[2] % 4)])
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="{3 - i}" Resolution="{bits}" Min="0" '
            f'Max="1" NameOfMeasuredQuantity="" Unit="" LUTName="" IsLUTInverted="0" BitInc="0" '
            f'BytesInc="{i * slices.itemsize}"/>'
            for i in range(3)
        )
        steps = (width, 3 * slices.itemsize), (height, rows.shape[2]), (depth, rows[0].size)
        dimensions = "".join(
            f'<DimensionDescription DimID="{i}" NumberOfElements="{count}" Origin="0" Unit="m" '
            f'Length="{(count - 1) * size}" BitInc="0" BytesInc="{stride}"/>'
            for i, (count, stride) in enumerate(steps, start=1)
        )
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
            f"<Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{rows.size}" MemoryBlockID="{index}"/><Children/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 16, 0x2A, rows.size, 0x2A, 1)
        blocks += str(index).encode("utf-16-le") + rows.tobytes()
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Data><Experiment/></Data>'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    start = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml))
    Path(path).write_bytes(start + xml.encode("utf-16-le") + blocks)


def _nd2_variant(name, value):
    kind = {bool: 1, int: 2, float: 6, str: 8, dict: 11}[type(value)]
    start = bytes([kind, len(name) + 1]) + f"{name}\0".encode("utf-16-le")
    if kind == 11:
        body = b"".join(_nd2_variant(*item) for item in value.items())
        sizes = struct.pack("<IQ", len(value), len(start) + 12 + len(body))
        return start + sizes + body + bytes(8 * len(value))
    if kind == 8:
        return start + f"{value}\0".encode("utf-16-le")
    return start + struct.pack({1: "?", 2: "<i", 6: "<d"}[kind], value)


def write_nd2(path, frames, positions, bits=8, compressed=False, lost=None):
    """`frames` are RGB, as (time, position, y, x, 3). Frame number `lost` is left out."""
    times, _, height, width, _ = frames.shape
    points = {f"i{i}": {"dPosName": name} for i, name in enumerate(positions)}
    probe = {"m_ExcitationSpectrum": {"pPoint": {"a0": {"dWavelength": 500.0}}}}
    plane = {"uiCompCount": 3, "pFluorescentProbe": probe}
    metadata = {
        "ImageAttributesLV!": ("SLxImageAttributes", {
            "uiWidth": width, "uiHeight": height, "uiWidthBytes": frames[0, 0, 0].nbytes,
            "uiComp": 3, "uiBpcInMemory": 8 * frames.itemsize, "uiBpcSignificant": bits,
            "uiSequenceCount": times * len(positions), "eCompression": 0 if compressed else 2,
        }),
        "ImageMetadataSeqLV|0!": ("SLxPictureMetadata", {
            "bCalibrated": True, "dCalibration": 0.5,
            "sPicturePlanes": {"uiCount": 1, "sPlaneNew": {"a0": plane}},
        }),
        "ImageMetadataLV!": ("SLxExperiment", {
            "eType": 1,
            "uLoopPars": {"uiCount": times, "dStart": 0.0, "dPeriod": 1.0, "dDuration": 1.0},
            "ppNextLevelEx": {"i0": {"eType": 2, "uLoopPars": {"Points": points}}},
        }),
    }  # fmt: skip
    chunks = {name: _nd2_variant(*value) for name, value in metadata.items()}
    for index, frame in enumerate(frames.reshape(-1, height, width, 3)):
        bgr = frame[..., ::-1].tobytes()
        if index != lost:
            chunks[f"ImageDataSeq|{index}!"] = bytes(8) + (
                zlib.compress(bgr) if compressed else bgr
            )

    def chunk(name, body, name_bytes):
        start = struct.pack("<IIQ", 0x0ABECEDA, name_bytes, len(body))
        return start + name.encode().ljust(name_bytes, b"\0") + body

    data, index = chunk("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32), b""
    for name, body in chunks.items():
        index += name.encode() + struct.pack("<QQ", len(data), len(body))
        data += chunk(name, body, 4072)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(data))
    Path(path).write_bytes(data + chunk("ND2 FILEMAP SIGNATURE NAME 0001!", index, 32))


def write_mrxs(path, tiles, across, down):
    """`tiles` maps a place in the grid, counted row by row, to a square of RGB samples."""
    folder, side, slide_id = Path(path).with_suffix(""), len(next(iter(tiles.values()))), "0" * 32
    folder.mkdir(exist_ok=True)
    Path(path).write_bytes(imagecodecs.jpeg8_encode(np.zeros((8, 8, 3), np.uint8)))
    data, entries = bytes(8), []
    for place, tile in tiles.items():
        encoded = imagecodecs.png_encode(np.ascontiguousarray(tile))
        entries += [place, len(data), len(encoded), 0]
        data += encoded
    numbers = [45, 45, 49, 0, 57, len(tiles), 0, *entries]
    (folder / "Data0000.dat").write_bytes(data)
    (folder / "Index.dat").write_bytes(f"01.02{slide_id}".encode() + np.int32(numbers).tobytes())
    lines = f"""[GENERAL],SLIDE_ID={slide_id},IMAGENUMBER_X={across},IMAGENUMBER_Y={down}
        OBJECTIVE_MAGNIFICATION=20,CameraImageDivisionsPerSide=1
        [HIERARCHICAL],HIER_COUNT=1,NONHIER_COUNT=1,INDEXFILE=Index.dat
        HIER_0_NAME=Slide zoom level,HIER_0_COUNT=1,HIER_0_VAL_0_SECTION=L0
        NONHIER_0_NAME=Other,NONHIER_0_COUNT=1,NONHIER_0_VAL_0=x
        [DATAFILE],FILE_COUNT=1,FILE_0=Data0000.dat
        [L0],OVERLAP_X=0,OVERLAP_Y=0,MICROMETER_PER_PIXEL_X=0.5,MICROMETER_PER_PIXEL_Y=0.5
        IMAGE_FORMAT=PNG,IMAGE_FILL_COLOR_BGR=16777215,IMAGE_CONCAT_FACTOR=0
        DIGITIZER_WIDTH={side},DIGITIZER_HEIGHT={side}"""
    (folder / "Slidedat.ini").write_text(lines.replace(",", "\n"))


def write_scn(path, regions):
    """`regions` are (RGB samples, x, y) on a slide of 1000 x 1000 pixels of 0.5 um."""
    images = [(np.zeros((16, 16, 3), np.uint8), 0, 0, 1000, 1000)]
    images += [(rgb, x, y, rgb.shape[1], rgb.shape[0]) for rgb, x, y in regions]
    xml = "".join(
        f'<image name="{i}"><pixels sizeX="{rgb.shape[1]}" sizeY="{len(rgb)}"><dimension r="0" '
        f'sizeX="{rgb.shape[1]}" sizeY="{len(rgb)}" ifd="{i}"/></pixels><view sizeX="{500 * w}" '
        f'sizeY="{500 * h}" offsetX="{500 * x}" offsetY="{500 * y}"/><scanSettings>'
        "<objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>"
        "<illuminationSource>brightfield</illuminationSource></illuminationSettings>"
        "</scanSettings></image>"
        for i, (rgb, x, y, w, h) in enumerate(images)
    )
    text = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="500000" sizeY="500000">{xml}</collection></scn>'
    )
    with tifffile.TiffWriter(path) as tiff:
        for rgb, *_ in images:
            tiff.write(rgb, tile=(16, 16), compression="zlib", description=text, metadata=None)


def write_dicom(path, rgb, series="1.2.3", flavour="VOLUME", derived="NONE"):
    """One level of a slide, as a single uncompressed tile."""
    import pydicom

    file = pydicom.Dataset()
    file.file_meta = pydicom.dataset.FileMetaDataset()
    file.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    file.SOPClassUID = pydicom.uid.VLWholeSlideMicroscopyImageStorage
    file.SOPInstanceUID, file.SeriesInstanceUID = pydicom.uid.generate_uid(), series
    file.ImageType = ["ORIGINAL" if derived == "NONE" else "DERIVED", "PRIMARY", flavour, derived]
    file.TotalPixelMatrixRows, file.TotalPixelMatrixColumns = rgb.shape[:2]
    file.DimensionOrganizationType, file.TotalPixelMatrixFocalPlanes = "TILED_FULL", 1
    file.set_pixel_data(rgb, "RGB", 8)
    file.NumberOfFrames = 1
    file.save_as(path, enforce_file_format=True)
