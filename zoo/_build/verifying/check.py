"""What a check was asked to do."""

from __future__ import annotations

from dataclasses import dataclass, field

from zoo._core.errors import ZooError
from zoo._core.records import Preprocessing, Progress, Signature
from zoo._inference.runner import Runner, Settings
from zoo.validation.inputs.free_sizes import sizes_to_check
from zoo.validation.inputs.samples import InputFiles, samples_from
from zoo.validation.parity.judge import Terms
from zoo.validation.parity.recording import Recording
from zoo.validation.parity.reference import Reference


@dataclass(frozen=True)
class Check:
    settings: Settings
    sample_files: InputFiles = field(default_factory=InputFiles)
    terms: Terms = field(default_factory=Terms)
    progress: Progress = lambda _: None

    def record(
        self, source: Runner, title: str, signature: Signature, preprocessing: Preprocessing | None, takes_pixels: bool
    ) -> Reference:
        """`signature` is the source's, perhaps with its free sizes fixed."""
        given = samples_from(self.sample_files, signature, preprocessing) if self.sample_files else []
        sizes = sizes_to_check(source, signature)
        recording = Recording(source, title, preprocessing, signature=signature, sizes=sizes, takes_pixels=takes_pixels)
        try:
            recording.run_own()
        except ZooError:  # The user knows inputs that it takes, and zoo does not.
            if not given:
                raise
        reference = recording.reference(given)
        reference.advice += self.sample_files.notes
        return reference
