"""A document as one page of HTML that needs no other file, and prints well."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from evaluation.presentation.document import Block, Bullets, Heading, Table, Verbatim, printable

_STYLE = (Path(__file__).parent / "printable.css").read_text(encoding="utf-8")


def page(title: str, blocks: Sequence[Block]) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{_text(title)}</title>\n<style>\n{_STYLE}</style>\n</head>\n<body>\n<main>\n"
        + "\n".join(filter(None, map(_render, [Heading(title, 1), *blocks])))
        + "\n</main>\n</body>\n</html>\n"
    )


def _render(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level}>{_text(text)}</h{level}>"
        case Bullets(items):
            return f"<ul>{''.join(f'<li>{_text(item)}</li>' for item in items)}</ul>" if items else ""
        case Table(header, rows, text_columns):
            kinds = ["" if place < text_columns else ' class="number"' for place in range(len(header))]
            heads = "".join(
                f'<th scope="col"{kind}>{_text(cell)}</th>' for kind, cell in zip(kinds, header, strict=True)
            )
            body = "\n".join(
                f'<tr><th scope="row">{_text(first)}</th>'
                + "".join(f"<td{kind}>{_text(cell)}</td>" for kind, cell in zip(kinds[1:], others, strict=True))
                + "</tr>"
                for first, *others in rows
            )
            return (
                f'<div class="table"><table>\n<thead><tr>{heads}</tr></thead>\n<tbody>\n{body}\n</tbody></table></div>'
            )
        case Verbatim(text):
            return f"<blockquote>{_text(text)}</blockquote>"
    return f"<p>{_text(block)}</p>" if block else ""


def _text(value: object) -> str:
    """It keeps its lines."""
    return escape("\n".join(map(printable, str(value).splitlines())), quote=False)
