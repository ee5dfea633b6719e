"""The files of a Hugging Face repository, through huggingface_hub and its cache, or of a folder laid out like one."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from zoo._core import limits
from zoo._core.errors import ZooError, either, summary
from zoo._core.files import check_not_a_stub
from zoo._core.libraries import library, silenced
from zoo._core.records import Progress

WEIGHTS = ("model.safetensors", "pytorch_model.bin")
"""timm and transformers read the second with weights_only, under which PyTorch runs no code."""


class Repository:
    def __init__(self, name: str, progress: Progress, download: bool) -> None:
        """`name` is OWNER/REPO, perhaps with @REVISION, or the path of a folder."""
        self.name, self._progress, self._download = name, progress, download
        self.folder = Path(name).expanduser().absolute() if Path(name).expanduser().is_dir() else None
        self._id, _, self._revision = name.partition("@")
        if self.folder is None and not re.fullmatch(r"[\w.-]+(/[\w.-]+)?", self._id):
            raise ZooError(f"hf:{name} is neither OWNER/REPO nor a folder.")

    def first_of(self, names: Sequence[str]) -> Path:
        """Return the first of these files that it has."""
        errors = []
        for name in names:
            try:
                check_not_a_stub(path := self._fetch(name))
                return path
            except _Absent as error:
                errors.append(error)
        raise ZooError(f"Cannot get {either(names)} of {self.name}: {errors[0]}")

    def _fetch(self, name: str) -> Path:
        if self.folder:
            if not (self.folder / name).is_file():
                raise _Absent("the folder has no such file.")
            return self.folder / name
        hub = library("huggingface_hub")
        where = {"repo_id": self._id, "filename": name, "revision": self._revision or None}
        if self._download and not isinstance(hub.try_to_load_from_cache(**where), str):
            self._progress(f"Fetching {name} of {self._id}")
            self._refuse_if_too_large(hub.hf_hub_url(**where))
        try:
            with silenced():
                path = Path(hub.hf_hub_download(**where, local_files_only=not self._download))
        except Exception as error:  # The hub's errors, or those of its HTTP client.
            raise _Absent(_cause(error, self._download)) from error
        # The other files come from the same commit, and so into the same folder.
        self._revision = path.parent.name
        return path

    def _refuse_if_too_large(self, url: str) -> None:
        size = 0
        with contextlib.suppress(Exception):  # The download says what is wrong.
            size = library("huggingface_hub").get_hf_file_metadata(url).size or 0
        if size > limits.MODEL_BYTES:
            raise ZooError(f"The weights of {self.name} are over 2 GiB, the limit for one model.")

    def licence(self) -> str | None:
        """As the head of its model card states it."""
        try:
            card = self._fetch("README.md")
        except _Absent:
            return None
        head = re.match(r"\s*---\n(.*?)\n---", card.read_text("utf-8-sig", "replace"), re.DOTALL)
        stated = dict(re.findall(r"^(license|license_name):[\s-]*[\"']?([^\n\"']+)", head[1] if head else "", re.M))
        return (stated.get("license_name") or stated.get("license") or "").strip() or None


class _Absent(Exception):
    """With the cause."""


def _cause(error: BaseException, download: bool) -> str:
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    if not download:
        return "it is not in this machine's Hugging Face cache."
    if response is None:
        return f"Hugging Face cannot be reached ({summary(error.__cause__ or error)})."
    advice = "Check the name. For a private or gated model, set HF_TOKEN." if response.status_code < 500 else ""
    return f"Hugging Face answers {response.status_code}. {advice}".strip()
