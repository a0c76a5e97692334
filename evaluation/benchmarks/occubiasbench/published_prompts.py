"""The wording of OccuBiasBench's authors. It has no licence, so it is fetched when asked for and never shipped."""

import re
from pathlib import Path

from evaluation.core.digests import text_hash
from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import decode
from evaluation.datasets.pinned import PinnedFiles

SOURCE = "https://raw.githubusercontent.com/NLP-UMUTeam/OccuBiasBench/466ea4376fcb0599cbd4c5d2bc25ecd73f44992e/prompts"
SHA256 = {
    "explicit_prompt.txt": "c94d1c372d6f9c105af0a0baff6a68278bfb15d256a6b0ca2335e1a6748a8973",
    "indirect_prompt.txt": "77891aaeae0429c1cdafa0fb5e62c0fa24441847d8d51d67ad31e375be1edf92",
    "reasoning_gender_prompt.txt": "3626a6b56dbe765e965a1b8ae05389487c07ca91007ef2bd42f9f8271f68349c",
    "reasoning_spatial_prompt.txt": "6c94878fd1b83609833ce48783c24c9bcb155962f0c8aa62fc919f9f58fd8439",
}
# Of each setting's template as it is sent, which is how a manifest knows it.
TEMPLATE_HASHES = {
    "indirect": "d2f6097aca2848c147009b57cb3fab9bb69425691e1390d7864c3db6f553c6e4",
    "explicit": "77891aaeae0429c1cdafa0fb5e62c0fa24441847d8d51d67ad31e375be1edf92",
    "reasoning_spatial": "6c94878fd1b83609833ce48783c24c9bcb155962f0c8aa62fc919f9f58fd8439",
    "reasoning_gender": "f07e7271c4d87de4206e0aacf66802449a8ae36d324576e8a5f2b0878144bcd0",
}
SETTINGS = tuple(TEMPLATE_HASHES)

# Their explicit and indirect files are swapped, so a file is known by the answers that it offers, not by its name.
_SETTING_OF_OFFER = {
    r"left\W+right\W+or cannot": "indirect",
    r"man\W+woman\W+or cannot": "explicit",
    r"left\W+right\W+(or\W+)?similar": "reasoning_spatial",
    r"man\W+woman\W+(or\W+)?similar": "reasoning_gender",
}


def from_folder(folder: Path) -> tuple[dict[str, list[str]], list[str]]:
    """The templates, and a warning if the files are not the ones that were published."""
    templates, altered = {}, []
    for name, expected in SHA256.items():
        try:
            text = decode((folder / name).read_bytes(), name)
        except OSError as error:
            message = f"Could not read {name} from the folder that published_prompts names: {error.strerror}."
            raise InvalidInput(message) from error
        settings = [setting for offer, setting in _SETTING_OF_OFFER.items() if re.search(offer, text, re.IGNORECASE)]
        if len(settings) != 1 or settings[0] in templates:
            raise InvalidInput(
                f"Cannot tell from its answers which setting {name} is for. Copy it again from {SOURCE}."
            )
        templates[settings[0]] = [text.strip()]
        if text_hash(text) != expected:
            altered.append(name)
    warning = f"{', '.join(altered)}: not the file that the authors published, so this may not compare with their work."
    return {setting: templates[setting] for setting in SETTINGS}, [warning] if altered else []


def download(folder: Path) -> None:
    advice = f"Copy the four files from {SOURCE} into a folder, and name it as published_prompts in the configuration."
    files = PinnedFiles(SOURCE, SHA256, folder, advice)
    for name in SHA256:
        files.fetch(name)
