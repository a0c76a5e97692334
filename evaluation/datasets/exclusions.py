"""An exclusion list, matched to the images that it names."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from evaluation.core import textfiles
from evaluation.datasets import names
from evaluation.datasets.occubiasbench import design

# The authors' GitHub copy gives the same list the second name.
EXCLUSION_FILES = ("excluded_images.txt", "selected_images.txt")
# Not anchored to a line: the authors' own scripts allow for two names that ran together.
_DESIGN_NAME = re.compile(rf"isco_\d\d_[\w()-]+?{names.IMAGE_SUFFIX}", re.IGNORECASE)


@dataclass(frozen=True)
class Exclusions:
    # With the list's other names from the design, when the images are a part of it. Empty if the list is not theirs.
    names: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()


def exclusion_file(paths: Collection[str]) -> str | None:
    return names.first_of(EXCLUSION_FILES, paths)


def read_exclusions(
    data: bytes, source: str, images: Collection[str], paths: Mapping[str, str] | None = None
) -> Exclusions:
    """An entry may lack its image's suffix, or have another, since images get converted and lists do not."""
    located = {image: (paths or {}).get(image, image) for image in images}
    finder = names.Finder(located, names.telling_folders(images), any_suffix=True)
    of_the_design = any(f"{names.stem(image)}.png" in design.images() for image in images)

    def matches(entry: str) -> list[str]:
        if named := finder.find(entry):
            return named
        # The authors' whole list also serves a part of their images.
        in_design = f"{names.stem(names.image_name(entry))}.png"
        return [in_design] if of_the_design and in_design in design.images() else []

    found: dict[str, list[str]] = {}
    for line in textfiles.decode(data, source).split("\n"):
        entry = line.strip().strip("\"',;\ufeff")
        if entry and not entry.startswith("#"):
            pieces = _DESIGN_NAME.findall(entry)
            whole = not pieces or (len(pieces) == 1 and matches(entry))
            found |= {piece: matches(piece) for piece in ([entry] if whole else pieces)}

    warnings = []
    if strangers := sorted(entry for entry, named in found.items() if not named):
        warnings.append(
            f"{len(strangers)} of the {len(found)} entries in the exclusion list match no image, and exclude nothing "
            f"(such as {strangers[0][-120:]!r})."
        )
    if vague := sorted(entry for entry, named in found.items() if len(named) > 1 and "/" in named[0]):
        warnings.append(
            f"{len(vague)} of the {len(found)} entries in the exclusion list fit images in several folders, and "
            f"exclude them all (such as {vague[0][-120:]!r}). To exclude one, give its folder, as in "
            f"{found[vague[0]][0]!r}."
        )
    return Exclusions(frozenset(image for named in found.values() for image in named), tuple(warnings))
