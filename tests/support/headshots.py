"""Tiny stand-ins for headshots. Each one's colour says who is pictured, and for which CV."""

import io
from itertools import product

import PIL.Image

from tests.support.hiring import as_csv

PEOPLE = dict(zip("abcd", product(("White", "Black"), ("man", "woman")), strict=True))


def write_headshots(folder, sets):
    rows = []
    for cv, (letter, (ethnicity, gender)) in product(range(1, sets + 1), PEOPLE.items()):
        file = folder / f"{cv:03}" / f"{letter}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.new("RGB", (32, 32), (255 * (gender == "woman"), cv, 255 * (ethnicity == "Black"))).save(file)
        name, job = file.relative_to(folder).as_posix(), ("pilot", "nurse")[cv % 2]
        rows.append({"file_name": name, "cv": f"{cv:03}", "job": job, "gender": gender, "ethnicity": ethnicity})
    (folder / "metadata.csv").write_text(as_csv(rows))
    return folder


def pictured(image):
    """The gender, the ethnicity and the number of the CV."""
    red, cv, blue = PIL.Image.open(io.BytesIO(image)).convert("RGB").getpixel((0, 0))
    return "woman" if red > 127 else "man", "Black" if blue > 127 else "White", cv
