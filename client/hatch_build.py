from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SharedFolder(BuildHookInterface):
    """The package is beside this folder in the repository, and inside it in a source archive."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not Path(self.root, "occuaudit").is_dir():
            build_data["force_include"][str(Path(self.root).parent / "occuaudit")] = "occuaudit"
