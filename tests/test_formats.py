"""Every kind of image file is read right, or refused by name."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import colorseg
from colorseg import ColorsegError, tiles
from colorseg.io.formats.image import Reading, open_image
from tests.conftest import dice, read_table, run

RGB = np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8)
DEEP = np.random.default_rng(1).integers(0, 65536, (50, 70, 3), np.uint16)


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch, small_blocks):
    monkeypatch.chdir(tmp_path)


def read(path, **reading):
    """Levels, assembled from the blocks that the commands see; NaN where a pixel is left out."""
    with open_image(path, Reading(**reading)) as image:
        out = np.empty((image.planes, *image.frame.shape, 3))
        for plane in range(image.planes):
            for block in tiles.blocks(image, plane, 0, tiles.Workers()):
                levels = np.where(
                    block.pixels.valid_mask()[..., None], block.pixels.levels(), np.nan
                )
                out[plane][block.core.within(image.frame)] = levels
        return out.reshape(*image.stack, *out.shape[1:])


def check(path, expected, tolerance=1e-3, **reading):
    found = read(path, **reading)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, atol=tolerance)


def refused(path, cause, **reading):
    with pytest.raises(ColorsegError, match=cause):
        read(path, **reading)


def retag(path, **tags):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, value in tags.items():
            tiff.pages.first.tags[name].overwrite(value)


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "zstd", "packbits"])
@pytest.mark.parametrize(
    "layout", [{}, {"rowsperstrip": 7}, {"tile": (16, 32)}, {"bigtiff": True, "byteorder": ">"}]
)
@pytest.mark.parametrize("planar", [False, True])
def test_tiff_layouts(compression, layout, planar):
    data, config = (np.moveaxis(DEEP, -1, 0), "separate") if planar else (DEEP, "contig")
    tifffile.imwrite(
        "a.tif", data, photometric="rgb", planarconfig=config, compression=compression, **layout
    )
    check("a.tif", DEEP / 257)


def test_png_bmp_and_jpeg():
    Path("deep.png").write_bytes(imagecodecs.png_encode(DEEP))
    check("deep.png", DEEP / 257)
    picture = PIL.Image.fromarray(RGB)
    for name, image in {
        "a.bmp": picture,
        "a.jpg": picture,
        "cmyk.jpg": picture.convert("CMYK"),
        "p.png": picture.quantize(16),
        "p.bmp": picture.quantize(),
        "p.tif": picture.quantize(),
        "cmyk.tif": picture.convert("CMYK"),
    }.items():
        image.save(name)
        with PIL.Image.open(name) as saved:
            check(name, np.asarray(saved.convert("RGB")), tolerance=1)


def test_ycbcr(cells):
    picture = PIL.Image.fromarray(cells[0])
    ycbcr = np.asarray(picture.convert("YCbCr"))
    picture.convert("YCbCr").save("plain.tif")
    tifffile.imwrite("jpeg.tif", cells[0], compression="jpeg", tile=(32, 32), subsampling=(1, 1))
    tifffile.imwrite(
        "aperio.svs", ycbcr, compression="jpeg2000", tile=(64, 64), compressionargs={"level": 0}
    )
    retag("aperio.svs", Compression=33003)
    for name in ("plain.tif", "jpeg.tif", "aperio.svs"):
        assert np.abs(read(name) - cells[0]).mean() < 2


def test_uncompressed_subsampled_ycbcr():
    luma = RGB[:6, :8, 0] // 2 + 64
    units = [
        [*luma[y : y + 2, x : x + 2].ravel(), 128, 138] for y in (0, 2, 4) for x in (0, 2, 4, 6)
    ]
    tifffile.imwrite("a.tif", RGB[:6, :8], photometric="ycbcr", subsampling=(1, 1))
    with tifffile.TiffFile("a.tif") as tiff, open("a.tif", "r+b") as file:
        file.seek(tiff.pages.first.dataoffsets[0])
        file.write(np.uint8(units).tobytes())
    retag("a.tif", YCbCrSubSampling=(2, 2), StripByteCounts=72)
    check("a.tif", luma[..., None] + np.array([14.02, -7.14, 0]), tolerance=0.6)


@pytest.mark.parametrize("code", range(1, 9))
def test_orientation_is_as_a_viewer_shows_it(code):
    exif = PIL.Image.Exif()
    exif[274] = code
    PIL.Image.fromarray(RGB).save("a.png", exif=exif)
    with PIL.Image.open("a.png") as saved:
        shown = np.asarray(PIL.ImageOps.exif_transpose(saved))
    check("a.png", shown)
    for layout in ({}, {"tile": (16, 32)}, {"rowsperstrip": 7, "compression": "lzw"}):
        tifffile.imwrite("a.tif", RGB, extratags=[(274, "H", 1, code)], **layout)
        check("a.tif", shown)


@pytest.mark.parametrize(
    "kind", [{"imagej": True}, {"ome": True}, {}, {"imagej": True, "truncate": True}]
)
def test_hyperstacks(kind):
    stack = np.stack([np.roll(RGB, i) for i in range(6)]).reshape(2, 3, *RGB.shape)
    tifffile.imwrite("rgb.tif", stack, metadata={"axes": "TZYXS"}, **kind)
    check("rgb.tif", stack)
    channels = np.moveaxis(stack, -1, 2)
    tifffile.imwrite(
        "grey.tif", channels, photometric="minisblack", metadata={"axes": "TZCYX"}, **kind
    )
    check("grey.tif", stack)


@pytest.mark.parametrize("metadata", [None, {}])
def test_appended_pages_are_planes_and_thumbnails_are_not(metadata):
    tifffile.imwrite("a.tif", RGB[::5, ::5], subfiletype=1, metadata=metadata)
    for page, compression in ((RGB, None), (RGB[::-1], "zlib"), (255 - RGB, None)):
        tifffile.imwrite("a.tif", page, append=True, metadata=metadata, compression=compression)
    check("a.tif", np.stack([RGB, RGB[::-1], 255 - RGB]))
    tifffile.imwrite("a.tif", RGB[:45, :30], append=True, metadata=metadata)
    refused("a.tif", "differ in size")


def test_a_slide_is_its_full_resolution():
    with tifffile.TiffWriter("a.svs") as tiff:
        tiff.write(
            RGB, tile=(16, 16), description="Aperio Image Library\n70x50|MPP = 0.499", metadata=None
        )
        for name in ("thumbnail", "label"):
            tiff.write(RGB[:20, :20], description=f"Aperio Image Library\n{name}", metadata=None)
    check("a.svs", RGB)
    with open_image("a.svs", Reading()) as image:
        assert image.pixel_size == (0.499, 0.499)


def test_channels_are_picked():
    five = np.moveaxis(np.dstack([RGB, 255 - RGB])[..., :5], -1, 0)
    tifffile.imwrite("a.ome.tif", five, metadata={"axes": "CYX"})
    check("a.ome.tif", np.dstack([five[4], five[0], five[1]]), channels=(5, 1, 2))
    refused("a.ome.tif", "5 grey channels.*--channels")
    refused("a.ome.tif", "channel 6", channels=(1, 2, 6))


def test_what_is_not_colour_is_refused():
    PIL.Image.fromarray(RGB[..., 0]).save("grey.png")
    tifffile.imwrite("slices.tif", np.moveaxis(RGB, -1, 0), imagej=True, metadata={"axes": "ZYX"})
    tifffile.imwrite("lab.tif", RGB, photometric="cielab")
    tifffile.imwrite("signed.tif", RGB.astype(np.int16), photometric="rgb")
    Path("text.png").write_text("notes")
    for name, cause in {
        "grey.png": "grey",
        "slices.tif": "grey",
        "lab.tif": "CIELAB",
        "signed.tif": "int16",
        "text.png": "not a TIFF",
        "gone.png": "No such file",
    }.items():
        refused(name, f"{name}: .*{cause}")


def test_the_range_is_the_files_own_statement_or_else_the_bit_depth():
    twelve = DEEP >> 4
    tifffile.imwrite("max.tif", twelve, extratags=[(281, "H", 3, (4095,) * 3)])
    tifffile.imwrite("a.ome.tif", twelve, metadata={"SignificantBits": 12})
    for name in ("max.tif", "a.ome.tif"):
        check(name, twelve / 4095 * 255, bit_depth=14)
    tifffile.imwrite("own.tif", twelve, extratags=[(281, "H", 3, (4090,) * 3)])
    check("own.tif", twelve / 257)
    check("own.tif", twelve / 4095 * 255, bit_depth=12)
    refused("own.tif", "--bit-depth", bit_depth=10)
    tifffile.imwrite("float.tif", RGB / 255, photometric="rgb")
    check("float.tif", RGB)
    check("float.tif", RGB / 255, bit_depth=8)


def test_packed_twelve_bits():
    values = DEEP >> 4
    bits = np.unpackbits(values.astype(">u2").view(np.uint8).reshape(-1, 2), axis=1)[:, 4:]
    tifffile.imwrite("a.tif", values)
    with tifffile.TiffFile("a.tif") as tiff, open("a.tif", "r+b") as file:
        file.seek(tiff.pages.first.dataoffsets[0])
        size = file.write(np.packbits(bits).tobytes())
    retag("a.tif", BitsPerSample=(12, 12, 12), StripByteCounts=size)
    check("a.tif", values / 4095 * 255)


KINDS = {
    "8-bit": (lambda p: p, None),
    "16-bit": (lambda p: p.astype(np.uint16) * 257, None),
    "float": (lambda p: (p / 255).astype(np.float32), None),
    "untagged 12-bit": (lambda p: p.astype(np.uint16) * 16, 12),
    "float on 0..255": (lambda p: p.astype(np.float32), 8),
}


@pytest.mark.parametrize("trained", KINDS)
@pytest.mark.parametrize("train", [lambda p, mask: colorseg.fit(p), colorseg.train_weights])
def test_an_image_on_another_scale_fails_by_name(cells, trained, train):
    picture, mask = cells
    model = train(KINDS[trained][0](picture), mask)
    for convert, depth in KINDS.values():
        if depth == KINDS[trained][1]:
            assert dice(colorseg.detect(model, convert(picture)).mask, mask) > 0.97
            continue
        with pytest.raises(ColorsegError, match="--bit-depth"):
            colorseg.detect(model, convert(picture))
        if KINDS[trained][1] is None:
            assert dice(colorseg.detect(model, convert(picture), bit_depth=depth).mask, mask) > 0.97


def test_training_on_mixed_scales_is_refused(cells):
    with pytest.raises(ColorsegError, match="--bit-depth"):
        colorseg.fit([cells[0], cells[0].astype(np.uint16) * 16])


@pytest.mark.parametrize("name", ["a.png", "a.tif", "nan.tif"])
def test_transparent_and_nan_pixels_are_left_out(cells, name):
    picture, mask = cells
    rgba = np.dstack([picture, np.full(mask.shape, 255, np.uint8)])
    rgba[:, :70] = 0
    if name == "nan.tif":
        tifffile.imwrite(name, np.where(rgba[..., 3:], picture / 255, np.nan), photometric="rgb")
    else:
        PIL.Image.fromarray(rgba).save(name)
    for model in (
        colorseg.fit(name),
        colorseg.fit(name, method="published"),
        colorseg.train_weights(name, mask),
    ):
        found = colorseg.detect(model, name)
        assert found.rows[0]["measured_pixels"] == 120 * 90 and not found.mask[:, :70].any()
        assert dice(found.mask[:, 70:], mask[:, 70:]) > (0.95 if model.method == "default" else 0.8)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"resolution": (20000, 10000), "resolutionunit": "centimeter"}, (0.5, 1)),
        ({"resolution": (2540, 2540), "resolutionunit": "inch"}, (10, 10)),
        ({"resolution": (4, 4), "imagej": True, "metadata": {"unit": "um"}}, (0.25, 0.25)),
        (
            {"ome": True, "metadata": {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}},
            (0.25, 0.25),
        ),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, None),
        ({"resolution": (37.8, 37.8), "resolutionunit": "centimeter"}, None),
        ({}, None),
    ],
)
def test_pixel_size_reaches_the_outputs(lab, cells, options, size):
    tifffile.imwrite("a.tif", cells[0], **options)
    run("detect -m weights.json a.tif -o out --save snr --table t.csv")
    (row,) = read_table("t.csv")
    assert row["area_um2"] == (
        str(float(int(row["object_pixels"]) * size[0] * size[1])) if size else ""
    )
    for name in ("mask", "snr"):
        with tifffile.TiffFile(f"out/a_{name}.tif") as tiff:
            page = tiff.pages.first
            assert page.resolutionunit == (3 if size else 1)
            assert page.resolution == pytest.approx([1e4 / s for s in size] if size else (1, 1))


def test_a_cameras_dpi_is_no_calibration():
    exif = PIL.Image.Exif()
    exif.get_ifd(0x8769)[0x829A] = 0.01
    for options, size in (({"exif": exif}, None), ({}, pytest.approx((25400 / 300,) * 2))):
        PIL.Image.fromarray(RGB).save("a.jpg", dpi=(300, 300), **options)
        with open_image("a.jpg", Reading()) as image:
            assert image.pixel_size == size


WRITERS = {
    "a.jpg": lambda name: PIL.Image.fromarray(RGB).save(name),
    "progressive.jpg": lambda name: PIL.Image.fromarray(RGB).save(name, progressive=True),
    "a.png": lambda name: PIL.Image.fromarray(RGB).save(name),
    "a.bmp": lambda name: PIL.Image.fromarray(RGB).save(name),
    "directory_last.tif": lambda name: PIL.Image.fromarray(RGB).save(name, compression="tiff_lzw"),
    "plain.tif": lambda name: tifffile.imwrite(name, RGB),
    "tiles.tif": lambda name: tifffile.imwrite(name, RGB, tile=(16, 16), compression="jpeg"),
    "pages.tif": lambda name: tifffile.imwrite(
        name, np.stack([RGB] * 4), compression="zlib", metadata=None
    ),
    "imagej.tif": lambda name: tifffile.imwrite(name, np.stack([RGB] * 4), imagej=True),
    "one_directory.tif": lambda name: tifffile.imwrite(
        name, np.stack([RGB] * 4), imagej=True, truncate=True
    ),
    "a.ome.tif": lambda name: tifffile.imwrite(name, np.stack([RGB] * 4)),
}


@pytest.mark.parametrize("name", WRITERS)
@given(share=st.floats(0, 1, exclude_max=True))
def test_a_cut_file_fails_unless_it_lost_no_pixel(name, share):
    WRITERS[name](name)
    whole, data = read(name), Path(name).read_bytes()
    Path(name).write_bytes(data[: int(share * len(data))])
    try:
        found = read(name)
    except ColorsegError as error:
        assert str(error).startswith(name)
    else:
        assert share > 0.95 and np.array_equal(found, whole)


def test_absurd_sizes_are_refused_from_the_header():
    header = b"IHDR" + struct.pack(">IIBBBBB", 90_000, 90_000, 8, 2, 0, 0, 0)
    png = imagecodecs.png_encode(RGB)
    Path("a.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    refused("a.png", "over the limit")
    for options in ({}, {"compression": "zlib"}, {"tile": (16, 16)}):
        for side in (10**6, 2**31 - 1):
            tifffile.imwrite("a.tif", RGB, metadata=None, **options)
            retag("a.tif", ImageWidth=side, ImageLength=side)
            refused("a.tif", "cut short|claims|over the limit")
