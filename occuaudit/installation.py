"""What is installed beside this package: the service or not, and anything that clashes with it."""

import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.metadata import distributions, packages_distributions, version
from pathlib import Path

from occuaudit.errors import StartFailed

ROOT = Path(__file__).parents[1]

_SERVICE, _CLIENT = "occuaudit", "occuaudit-client"
# Common names, which a caller's own project may have too.
_SERVICE_PACKAGES = ("api", "evaluation", "providers", "storage")
_APART = "Install OccuAudit as a tool of its own, with pipx or uv, and occuaudit-client beside your own code."


def has_service() -> bool:
    return any(True for _ in distributions(name=_SERVICE))


def installed_version() -> str:
    return version(_SERVICE if has_service() else _CLIENT)


def require_service(otherwise: str = "") -> None:
    if not has_service():
        raise StartFailed(
            f"This needs the service, and only {_CLIENT} is installed. Install {_SERVICE} as a tool of its own, with "
            f"pipx or uv, and run it there. {otherwise}".rstrip()
        )


def prefer_own_packages() -> None:
    """For a process that is ours alone: `api` and the rest then mean the service's, whatever else is on the path."""
    if sys.path[0] != str(ROOT):
        sys.path.insert(0, str(ROOT))


def clashes() -> Iterator[str]:
    owners = packages_distributions()
    for name in ("occuaudit", *_SERVICE_PACKAGES):
        for other in sorted(set(owners.get(name, ())) - {_SERVICE}):
            yield f"{other} and {_SERVICE} both install `{name}`, and overwrite each other's files. {_APART}"
    for name in _SERVICE_PACKAGES:
        if not (ROOT / name / "__init__.py").is_file():
            yield f"Files of `{name}` are gone, as when a package of that name is uninstalled. {_APART}"
        for folder in dict.fromkeys(sys.path):
            found = PathFinder.find_spec(name, [folder])
            if found and found.origin and Path(folder).resolve() != ROOT.resolve():
                yield f"{found.origin} and the service are both `{name}`, so one hides the other. {_APART}"
