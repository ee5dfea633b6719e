"""PyTorch: .pt2 files, and modules in memory."""

from pathlib import Path

import lazy_loader

from zoo.converters.formats.candidate import Candidate

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"archive": ["screen"], "file": ["describe", "read"]}
)

HOW_TO_EXPORT = """\
  model = model.eval()  # with its weights loaded
  program = torch.export.export(model, (torch.rand(1, 3, 224, 224),))
  torch.export.save(program, "model.pt2")"""


def locate(candidate: Candidate) -> Path | None:
    names = (name.rpartition("/")[2] for name in candidate.zip_names or ())
    return candidate.path if {"archive_format", "serialized_exported_program.json"}.intersection(names) else None
