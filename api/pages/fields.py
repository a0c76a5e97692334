"""What every form's reader needs."""

from typing import Any

from starlette.datastructures import FormData, UploadFile

REFUSAL = "The form cannot be used."

Fields = list[tuple[str, Any]]


def filled(form: FormData, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := str(form.get(name, "")).strip())}


def lines_in(form: FormData, name: str) -> str:
    """A browser sends each line break as two characters, which would make a prompt another one."""
    return str(form.get(name, "")).replace("\r\n", "\n")


def chosen_file(form: FormData, name: str) -> UploadFile | None:
    """A browser sends an input with no file as a file with no name."""
    return upload if isinstance(upload := form.get(name), UploadFile) and upload.filename else None


def models_of(form: FormData) -> list[str]:
    return str(form.get("models", "")).replace(",", " ").split()


def settings_of(form: FormData) -> list[str]:
    """With no judge named, the optional measures that need one are left out, as they are by a request."""
    left_out = [] if filled(form, "judge") else form.getlist("optional")
    return [str(name) for name in form.getlist("settings") if name not in left_out]
