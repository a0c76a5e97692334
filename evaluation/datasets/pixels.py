"""What a person sees in a decoded image: upright, in 8-bit RGB, and on white where it is transparent."""

import io
import struct

import PIL.ExifTags
import PIL.Image
import PIL.ImageCms
import PIL.ImageOps
from PIL.Image import Transpose

# By EXIF orientation. Pillow's `exif_transpose` also rewrites the other tags, and fails on some cameras' odd ones.
_TURNS = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}
_SIXTEEN_BIT_GREY = "I;16"


def as_seen(picture: PIL.Image.Image, *, mirrored: bool, max_edge: int | None) -> PIL.Image.Image:
    """The result has no metadata but an RGB colour profile. `picture` is used up, which saves a large copy."""
    picture.load()
    turn = turn_of(picture)
    profile = picture.info.get("icc_profile") if _colour_space(picture) == b"RGB " else None
    picture = _in_rgb(picture)
    if max_edge:
        picture.thumbnail((max_edge, max_edge), PIL.Image.Resampling.LANCZOS, reducing_gap=None)
    if turn is not None:
        picture = picture.transpose(turn)
    if mirrored:
        picture = PIL.ImageOps.mirror(picture)
    picture.info = {"icc_profile": profile}
    return picture


def turn_of(picture: PIL.Image.Image) -> Transpose | None:
    try:
        # A PNG's own method would decode the whole image first.
        return _TURNS.get(PIL.Image.Image.getexif(picture).get(PIL.ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, struct.error):
        return None  # viewers ignore damaged tags too


def needs_recolouring(picture: PIL.Image.Image) -> bool:
    """Whether reading it as plain RGB, as most servers do, gives another picture than a person sees."""
    return picture.mode == _SIXTEEN_BIT_GREY or _has_ink_profile(picture) or _opacity(picture) is not None


def _in_rgb(picture: PIL.Image.Image) -> PIL.Image.Image:
    opacity = _opacity(picture)
    picture.info.pop("transparency", None)
    if picture.mode == _SIXTEEN_BIT_GREY:
        picture = picture.point(lambda value: value / 257 + 0.5)
    elif _has_ink_profile(picture):
        inks, screen = io.BytesIO(picture.info["icc_profile"]), PIL.ImageCms.createProfile("sRGB")
        picture = PIL.ImageCms.profileToProfile(picture, inks, screen, outputMode="RGB") or picture
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    if opacity:
        picture.paste("white", mask=PIL.ImageOps.invert(opacity))
    return picture


def _opacity(picture: PIL.Image.Image) -> PIL.Image.Image | None:
    """None if every pixel is opaque, as in many files that have an alpha channel."""
    if not picture.has_transparency_data:
        return None
    alpha = (picture if "A" in picture.getbands() else picture.convert("RGBA")).getchannel("A")
    return None if alpha.getextrema()[0] == 255 else alpha


def _has_ink_profile(picture: PIL.Image.Image) -> bool:
    return picture.mode == "CMYK" and _colour_space(picture) == b"CMYK"


def _colour_space(picture: PIL.Image.Image) -> bytes:
    """As the header of its ICC profile names it."""
    return bytes(picture.info.get("icc_profile") or b"")[16:20]
