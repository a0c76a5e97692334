"""How to add an optional part of OccuAudit."""


def how_to_install(*extras: str) -> str:
    wanted = f"'.[{','.join(extras)}]'"
    return (
        f"In OccuAudit's source folder, run `pipx install --force {wanted}` or `uv tool install --force {wanted}`. "
        f"In a virtual environment: pip install {wanted}"
    )
