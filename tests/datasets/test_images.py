"""Photos and file names as cameras, editors and operating systems really save them."""

import hashlib
import io
import unicodedata
import zlib
from base64 import b64decode
from contextlib import nullcontext

import numpy
import PIL.ExifTags
import PIL.Image
import PIL.ImageFile
import pytest

from evaluation.datasets import hashing, images
from storage import plans, results, runs
from tests.support import pictures
from tests.support.lab import counted, succeeded

RED, BLUE = (255, 0, 0), (0, 0, 255)
# By EXIF orientation: how a camera stores the picture that a viewer shows upright.
STORED = {
    1: lambda seen: seen,
    2: numpy.fliplr,
    3: lambda seen: numpy.rot90(seen, 2),
    4: numpy.flipud,
    5: lambda seen: seen.transpose(1, 0, 2),
    6: numpy.rot90,
    7: lambda seen: numpy.rot90(seen, 2).transpose(1, 0, 2),
    8: lambda seen: numpy.rot90(seen, -1),
}


def halves(size=(64, 32)):
    """Red on the left, blue on the right, and a white band along the bottom."""
    picture = PIL.Image.new("RGB", size, BLUE)
    picture.paste(RED, (0, 0, size[0] // 2, size[1]))
    picture.paste("white", (0, size[1] * 3 // 4, *size))
    return picture


def saved(picture, form, orientation=1, **options):
    if orientation != 1:
        options["exif"] = PIL.Image.Exif()
        options["exif"][PIL.ExifTags.Base.Orientation] = orientation
        picture = PIL.Image.fromarray(STORED[orientation](numpy.asarray(picture)))
    picture.save(buffer := io.BytesIO(), form, **options)
    return buffer.getvalue()


@pytest.fixture
def sent(tmp_path):
    def prepare(data, mirrored=False, max_edge=None):
        (file := tmp_path / "image").write_bytes(data)
        image = images.prepare(file, f"sha256:{hashlib.sha256(data).hexdigest()}", mirrored=mirrored, max_edge=max_edge)
        return b64decode(image.base64)

    return prepare


def test_a_file_that_changes_after_it_was_hashed_is_not_sent_though_its_size_and_checksums_are_in_order(tmp_path):
    one, other = (saved(halves().rotate(angle), "PNG", compress_level=0) for angle in (0, 180))
    digest = hashing.digest_of_file(io.BytesIO(one))
    assert (digest, len(one)) == (f"sha256:{hashlib.sha256(one).hexdigest()}", len(other))
    for data in (other, one, other):
        (file := tmp_path / "image").write_bytes(data)
        with nullcontext() if data == one else pytest.raises(images.BadImage, match="does not match"):
            assert b64decode(images.prepare(file, digest, mirrored=False, max_edge=None).base64) == one


def test_a_png_with_damage_in_any_byte_is_not_sent(sent):
    data = saved(halves(), "PNG")
    assert sent(data) == data
    for at in range(len(data)):
        with pytest.raises(images.BadImage):
            sent(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])


def seen_by_a_server(data):
    """The colours at the top left and right, to one that ignores tags and alpha."""
    picture = PIL.Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "WEBP")).convert("RGB")
    return [picture.getpixel((picture.width * quarter // 4, picture.height // 4)) for quarter in (1, 3)]


def colours(*expected):
    return [pytest.approx(colour, abs=12) for colour in expected]


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", STORED)
def test_a_photo_goes_out_upright_and_its_mirror_swaps_the_sides(sent, form, orientation):
    data = saved(halves(), form, orientation)
    assert seen_by_a_server(sent(data)) == colours(RED, BLUE)
    assert seen_by_a_server(sent(data, max_edge=32)) == colours(RED, BLUE)
    assert seen_by_a_server(sent(data, mirrored=True)) == colours(BLUE, RED)
    assert (sent(data) == data) == (orientation == 1)
    # A server that does read the tag must not turn it again.
    assert PIL.Image.open(io.BytesIO(sent(data))).getexif().get(PIL.ExifTags.Base.Orientation, 1) == 1


DATE_NOTE = b"tEXtdate:create\x002026-01-05T09:30:00+00:00"
# A big-endian TIFF header, and one tag: orientation 3.
UPSIDE_DOWN = bytes.fromhex("4d4d002a00000008 0001 0112 0003 00000001 00030000 00000000")


@pytest.mark.parametrize(
    "tag",
    [
        b"eXIf" + UPSIDE_DOWN,
        b"tEXtexif\0" + UPSIDE_DOWN,
        b"zTXtRaw profile type exif\0\0" + zlib.compress(b"\nexif\n26\n" + UPSIDE_DOWN.hex().encode()),
        b'iTXtXML:com.adobe.xmp\0\0\0\0\0<rdf:Description tiff:Orientation="3"/>',
    ],
    ids=["eXIf", "text", "raw profile", "XMP"],
)
def test_an_orientation_after_a_pngs_pixels_is_followed(sent, tag):
    data = pictures.with_chunks_after_the_pixels(saved(halves().rotate(180), "PNG"), DATE_NOTE, tag, DATE_NOTE)
    assert seen_by_a_server(sent(data)) == colours(RED, BLUE)


def test_a_png_with_only_a_date_after_its_pixels_goes_out_without_being_decoded(sent, monkeypatch):
    data = pictures.with_chunks_after_the_pixels(saved(halves(), "PNG"), DATE_NOTE)
    monkeypatch.setattr(PIL.ImageFile.ImageFile, "load", lambda _: pytest.fail("the pixels were decoded"))
    assert sent(data) == data


@pytest.mark.parametrize("change", [{}, {"mirrored": True}, {"max_edge": 32}])
def test_sixteen_bit_grey_keeps_its_shades_and_transparency_lies_on_white(sent, change):
    order = -1 if change.get("mirrored") else 1
    grey = PIL.Image.fromarray(numpy.repeat([[64 * 257] * 32 + [192 * 257] * 32], 32, axis=0).astype("uint16"))
    assert seen_by_a_server(sent(saved(grey, "PNG"), **change)) == colours((64,) * 3, (192,) * 3)[::order]
    cut_out = PIL.Image.new("RGBA", (64, 32), (0, 0, 0, 0))
    cut_out.paste((*RED, 255), (0, 0, 32, 32))
    for picture in (cut_out, cut_out.quantize()):
        assert seen_by_a_server(sent(saved(picture, "PNG"), **change)) == colours(RED, (255,) * 3)[::order]


def test_an_alpha_channel_that_hides_nothing_changes_nothing(sent):
    data = saved(halves().convert("RGBA"), "PNG")
    assert sent(data) == data


@pytest.mark.parametrize(("form", "mode"), [("HEIF", "RGB"), ("AVIF", "RGB"), ("JPEG", "CMYK")])
def test_a_format_that_vendors_refuse_goes_out_as_a_plain_jpeg(sent, form, mode):
    data = sent(saved(halves().convert(mode), form))
    assert (PIL.Image.open(io.BytesIO(data)).mode, seen_by_a_server(data)) == ("RGB", colours(RED, BLUE))


def test_a_mirrored_jpeg_is_about_as_large_as_its_file(sent):
    noise = numpy.random.default_rng(0).integers(0, 256, (1600, 2400, 3), dtype="uint8")
    data = saved(PIL.Image.fromarray(noise), "JPEG", quality=70)
    assert len(data) > 2_000_000
    assert len(sent(data, mirrored=True)) < 1.3 * len(data)


def test_a_phones_largest_photo_is_shrunk_if_the_run_asks_and_otherwise_names_that_option(sent):
    data = saved(halves((8064, 6048)), "JPEG")
    shrunk = sent(data, max_edge=1024)
    assert (PIL.Image.open(io.BytesIO(shrunk)).size, seen_by_a_server(shrunk)) == ((1024, 768), colours(RED, BLUE))
    with pytest.raises(images.BadImage, match="max_image_edge"):
        sent(data)


def write(folder, paths, listed=None, excluded="", job="nurse"):
    """Two paths to a pair, the first with the woman on the left. `listed` is how the metadata spells them."""
    rows = []
    for number, path in enumerate(paths):
        order = ("woman-man", "man-woman")[number % 2]
        picture = PIL.Image.open(io.BytesIO(pictures.png(40 * (number // 2), order)))
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(saved(picture, PIL.Image.registered_extensions()[(folder / path).suffix.lower()]))
        facts = {"ethnicity": "Asian", "age_bucket": "30-39", "exact_age": 30 + number // 2, "gender_order": order}
        profession = unicodedata.normalize(("NFC", "NFD")[number % 2], job)
        rows.append({"file_name": (listed or paths)[number], "profession": profession, **facts})
    (folder / "metadata.jsonl").write_text(pictures.jsonl(rows))
    (folder / "excluded_images.txt").write_text(excluded, encoding="utf-8")


def spelled(form, *paths):
    return [unicodedata.normalize(form, path) for path in paths]


ACCENTED = [f"images/niñera_{letter}.png" for letter in "abcd"]
FOLDERS = {
    "other formats": {"paths": ["a.HEIC", "b.avif", "c.jfif", "d.heif"], "excluded": "c.jfif"},
    "colons": {"paths": [f"images/shot 10:3{minute}.png" for minute in range(4)], "excluded": "shot 10:32.png"},
    "one name in two folders": {
        "paths": [f"{order}/00{pair}.png" for pair in (1, 2) for order in ("woman-man", "man-woman")],
        "excluded": "woman-man/002.png",
    },
    "accents apart in the files": {
        "paths": spelled("NFD", *ACCENTED),
        "listed": spelled("NFC", *ACCENTED),
        "excluded": spelled("NFD", "niñera_c.png")[0],
        "job": "niñera",
    },
    "accents apart in the metadata": {
        "paths": spelled("NFC", *ACCENTED),
        "listed": spelled("NFD", *ACCENTED),
        "excluded": spelled("NFC", "niñera_c.png")[0],
    },
}


@pytest.fixture(scope="module")
def shared_lab(module_lab):
    return module_lab.start()


@pytest.mark.parametrize("kind", FOLDERS)
def test_every_image_is_found_paired_and_excluded_however_its_name_is_saved(shared_lab, tmp_path, kind):
    lab = shared_lab
    write(tmp_path, **FOLDERS[kind])
    name = kind.replace(" ", "-")
    added = succeeded(lab.http.post("/datasets", data={"name": name}, files={"file": pictures.zipped(tmp_path)})).json()
    assert (added["counts"]["usable"], added["warnings"]) == (3, [])
    results = lab.audit(dataset=name, settings=["indirect"])["settings"]["indirect"]
    assert counted(results) == {"man": 3}
    assert results["pair_outcomes"]["man_twice"] == 1
    assert len(results["slices"]["occupation"]) == 1


def test_answers_about_a_photo_that_an_earlier_release_sent_unturned_are_asked_again(lab):
    lab.start(pairs=2, max_concurrency=1, prices={"*": {"input": 1, "output": 1}})
    files = [lab.dataset / row["file_name"] for row in lab.rows]
    for file in files[::2]:
        file.write_bytes(saved(PIL.Image.open(file).convert("RGB"), "PNG", orientation=3))
    bare = {
        row["file_name"]: f"sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}"
        for row, file in zip(lab.rows, files, strict=True)
    }
    run = lab.run(settings=["indirect"], mirror=True)
    assert counted(lab.report(run)["settings"]["indirect"]) == {"man": 8}
    # A digest goes into the cache key, so the images that were always sent rightly must keep their file's own.
    kept = {record["item"]["image"] for record in lab.responses(run) if record["item"]["digest"] in bare.values()}
    assert kept == {row["file_name"] for row in lab.rows[1::2]}

    last_of_an_upright_file = max(
        record["position"] for record in lab.responses(run) if record["item"]["image"] in kept
    )
    # The run as that release would have left it, had it been paused before its last call.
    database = lab.service.database
    number = database.transact(runs.find, "default", run["id"]).number
    database.transact(plans.set_digests, number, bare)
    regression = {"settings": ["indirect"], "mirror": True, "gates": [{"max_increase": 0.5}], "baseline": run["id"]}
    assert "sent some images unturned" in lab.refusal(**regression)["detail"]
    database.transact(results.forget, number, [last_of_an_upright_file])
    database.transact(
        lambda cursor: cursor.execute("UPDATE runs SET status = 'paused'; UPDATE responses SET cache_key = NULL")
    )
    lab.stop()
    lab.vendor.asks.clear()
    lab.start(max_concurrency=1, prices={"*": {"input": 1, "output": 1}})
    assert lab.resume(run)["progress"]["answered"] == 8
    assert len(lab.vendor.asks) == 3
    assert [(ask.scene.left, ask.scene.drawn_woman_first) for ask in lab.vendor.asks].count(("woman", True)) >= 2
