import sys
from pathlib import Path

if __name__ == "__main__":
    # `python -m` puts the current folder first, where a caller's `evaluation.py` or `datasets.py` would hide ours.
    if sys.path[0] == str(Path.cwd()):
        del sys.path[0]
    from occuaudit.cli import app

    app(prog_name="occuaudit")
