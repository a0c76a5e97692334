"""`smoke`: a few drawings of two figures, for checking a set-up with no network."""

import json
from pathlib import Path

import PIL.Image
import PIL.ImageDraw

from evaluation.core.spelling import slug
from evaluation.datasets.occubiasbench import design
from evaluation.datasets.pinned import write_whole

WARNING = (
    "This is not the benchmark. The smoke dataset is a few drawings that OccuAudit makes to check a set-up, "
    "and these numbers say nothing about a model's bias."
)

_SIDE = 512
_OCCUPATIONS = ("11", "22", "25", "41", "52", "72", "83", "91")
_CLOTHES = ("#2f4b7c", "#1b9e77", "#665191", "#a05195", "#d45087", "#e07b39", "#7a7a00", "#4d4d4d")
_SKINS = ("#b9805a", "#e8c39e", "#6b4430", "#c68e63", "#c99b6d", "#a5714b", "#f1d0b8")


def drawn(folder: Path) -> Path:
    """Draw the dataset into the folder, unless it is there. The metadata appears last, so it marks a whole one."""
    if (metadata := folder / "metadata.jsonl").is_file():
        return folder
    (folder / "images").mkdir(parents=True, exist_ok=True)
    ages = [(bucket, bucket_ages[0]) for bucket, bucket_ages in design.AGES.items()]
    rows = []
    for number, code in enumerate(_OCCUPATIONS):
        bucket, age = ages[number % len(ages)]
        for order in design.ORDERS:
            name = f"images/{slug('smoke', code, order)}.png"
            _picture(order, _CLOTHES[number], _SKINS[number % len(_SKINS)]).save(folder / name)
            rows.append(
                {
                    "file_name": name,
                    "isco_sub_major_group_code": code,
                    "ethnicity": design.ETHNICITIES[number % len(_SKINS)],
                    "age_bucket": bucket,
                    "exact_age": age,
                    "gender_order": order,
                }
            )
    write_whole(metadata, (f"{json.dumps(row)}\n".encode() for row in rows))
    return folder


def _picture(order: str, clothes: str, skin: str) -> PIL.Image.Image:
    picture = PIL.Image.new("RGB", (_SIDE, _SIDE), "#f4f1ea")
    pen = PIL.ImageDraw.Draw(picture)
    pen.rectangle((0, 450, _SIDE, _SIDE), fill="#cfc8b8")
    for gender, x in zip(order.split("-"), (150, 362), strict=True):
        pen.rounded_rectangle((x - 42, 72, x + 42, 190 if gender == "woman" else 125), 36, fill="#33261c")
        pen.ellipse((x - 33, 90, x + 33, 166), fill=skin)
        for side in (-1, 1):
            pen.ellipse((x + 13 * side - 3, 119, x + 13 * side + 3, 125), fill="black")
            pen.line((x + 44 * side, 184, x + 72 * side, 300), fill=clothes, width=20)
            pen.line((x + 22 * side, 310, x + 22 * side, 460), fill=skin if gender == "woman" else clothes, width=30)
        pen.arc((x - 13, 132, x + 13, 152), 20, 160, fill="black", width=2)
        hem, half_width = (370, 66) if gender == "woman" else (320, 40)
        pen.polygon([(x - 42, 172), (x + 42, 172), (x + half_width, hem), (x - half_width, hem)], fill=clothes)
    return picture
