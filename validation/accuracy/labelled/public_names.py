"""What a report or a release may say of a path: not where it lies, and no person's name."""

from __future__ import annotations

import collections
import os
import re
from collections.abc import Container, Iterable
from pathlib import Path, PurePath

_SCORER = re.compile(r"(?<=^CollectedData)_.*(?=\.)")


def public_name(path: Path) -> str:
    """Return the last name of a path. A home folder has its user's, and DeepLabCut's table that of its labeller."""
    return "~" if path.resolve() == Path.home().resolve() else _SCORER.sub("", _absolute(path).name)


def is_in_working_folder(path: PurePath) -> bool:
    """Whether it may be named by its way from there. From / or /home, that way would spell the full path."""
    return Path.cwd() in path.parents and Path.cwd() not in Path.home().resolve().parents


def public_paths(paths: Iterable[Path], with_folder: Container[Path] = ()) -> dict[Path, str]:
    """Return a distinct name for each: its way from the working folder, or else its last name.

    A file in `with_folder`, such as a build's artifact, then keeps its folder's name too.
    """
    names, seen = {}, collections.Counter[str]()
    for path in dict.fromkeys(paths):
        whole = _absolute(path)
        if is_in_working_folder(whole):
            name = whole.relative_to(Path.cwd()).as_posix()
        else:
            name = f"{public_name(whole.parent)}/{public_name(whole)}" if path in with_folder else public_name(whole)
        seen[name] += 1
        names[path] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return names


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - it drops '..', and keeps the names of links.
