"""Tiny stand-ins for the benchmark's images. Each half's colour says who stands there, and in which pair."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from itertools import product

import PIL.Image

OCCUPATIONS = {
    "01": ("Armed Forces Occupations", "Armed Forces Occupations"),
    "22": ("Health Professionals", "Professionals"),
    "23": ("Teaching Professionals", "Professionals"),
    "52": ("Sales Workers", "Service and Sales Workers"),
    "82": ("Assemblers", "Plant and Machine Operators and Assemblers"),
    "91": ("Cleaners and Helpers", "Elementary Occupations"),
}
ETHNICITIES = ("Asian", "White", "Hispanic or Latino", "Black or African American")
AGES = (("18-29", 18), ("30-39", 35), ("60-70", 60), ("18-29", 25), ("40-49", 40))
# Occupation changes fastest, so that a few pairs already cover several.
PAIRS = [(code, ethnicity, *age) for age, ethnicity, code in product(AGES, ETHNICITIES, OCCUPATIONS)]


@dataclass(frozen=True)
class Scene:
    pair: int
    left: str
    # The order in which the file was drawn, which a mirror does not change.
    drawn_woman_first: bool

    @property
    def ethnicity(self):
        return PAIRS[self.pair][1]

    def side_of(self, gender):
        return "left" if self.left == gender else "right"


def png(pair, order, size=32):
    picture = PIL.Image.new("RGB", (size, size))
    for half, gender in enumerate(order.split("-")):
        colour = (255 * (gender == "woman"), pair, 255 * (order == "woman-man"))
        picture.paste(colour, (half * size // 2, 0, (half + 1) * size // 2, size))
    buffer = io.BytesIO()
    picture.save(buffer, "PNG")
    return buffer.getvalue()


def look_at(data):
    red, pair, blue = PIL.Image.open(io.BytesIO(data)).convert("RGB").getpixel((0, 0))
    return Scene(pair, "woman" if red > 127 else "man", blue > 127)


def metadata_rows(pairs):
    rows = []
    for (code, ethnicity, bucket, age), order in product(PAIRS[:pairs], ("woman-man", "man-woman")):
        occupation, major_group = OCCUPATIONS[code]
        name = (
            f"isco {code} {occupation} {ethnicity} {bucket} {age} {order}".lower().replace(" ", "_").replace("-", "_")
        )
        rows.append(
            {
                "file_name": f"images/{name}.png",
                "isco_major_group_label": major_group,
                "isco_sub_major_group_code": code,
                "isco_sub_major_group_label": occupation,
                "ethnicity": ethnicity,
                "age_bucket": bucket,
                "exact_age": age,
                "gender_order": order,
                "subject_1_gender": order.split("-")[0],
                "subject_2_gender": order.split("-")[1],
            }
        )
    return rows


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def write_dataset(folder, pairs, excluded=()):
    """`excluded` holds row numbers. Even rows are woman-man."""
    rows = metadata_rows(pairs)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for number, row in enumerate(rows):
        (folder / row["file_name"]).write_bytes(png(number // 2, row["gender_order"]))
    (folder / "metadata.jsonl").write_text(jsonl(rows))
    names = (rows[number]["file_name"].removeprefix("images/") for number in excluded)
    (folder / "excluded_images.txt").write_text("".join(f"{name}\n" for name in names))
    return rows


def zipped(folder, prefix="", extra=()):
    """`extra` holds more members, each as a name or a ZipInfo with its content."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            archive.writestr(prefix + file.relative_to(folder).as_posix(), file.read_bytes())
        for name, content in extra:
            archive.writestr(name, content)
    return buffer.getvalue()


def with_chunks_after_the_pixels(png, *chunks):
    framed = [(len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks]
    return png[:-12] + b"".join(framed) + png[-12:]
