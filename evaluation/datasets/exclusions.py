"""An exclusion list, matched to the images that it names."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from evaluation import textfiles
from evaluation.datasets import design

# Not anchored to a line: the authors' own scripts allow for two names that ran together.
_DESIGN_NAME = re.compile(rf"isco_\d\d_[\w()-]+?{design.IMAGE_SUFFIX}", re.IGNORECASE)


@dataclass(frozen=True)
class Exclusions:
    # With the list's other names from the design, when the images are a part of it. Empty if the list is not theirs.
    names: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()


def read_exclusions(data: bytes, source: str, images: Collection[str]) -> Exclusions:
    """An entry may lack its image's suffix, or have another, since images get converted and lists do not."""
    by_stem: dict[str, list[str]] = {}
    for image in images:
        by_stem.setdefault(design.stem(image), []).append(image)
    of_the_design = any(f"{stem}.png" in design.images() for stem in by_stem)

    def matches(name: str) -> list[str]:
        if name in images:
            return [name]
        # The authors' whole list also serves a part of their images.
        in_design = f"{design.stem(name)}.png"
        return by_stem.get(design.stem(name)) or [in_design] * (of_the_design and in_design in design.images())

    found: dict[str, list[str]] = {}
    for line in textfiles.decode(data, source).split("\n"):
        entry = line.strip().strip("\"',;\ufeff")
        if entry and not entry.startswith("#"):
            pieces = _DESIGN_NAME.findall(entry)
            whole = not pieces or (len(pieces) == 1 and matches(design.image_name(entry)))
            found |= {name: matches(name) for name in map(design.image_name, [entry] if whole else pieces)}

    names = frozenset(image for named in found.values() for image in named)
    if not (strangers := sorted(name for name, named in found.items() if not named)):
        return Exclusions(names)
    warning = (
        f"{len(strangers)} of the {len(found)} entries in the exclusion list match no image, and exclude nothing "
        f"(such as {strangers[0][:120]!r})."
    )
    return Exclusions(names, (warning,))
