"""What a check was asked to do."""

from __future__ import annotations

from dataclasses import dataclass, field

from zoo._core.records import Preprocessing, Progress, Signature
from zoo._inference.runner import Runner, Settings
from zoo.validation.inputs.free_sizes import sizes_to_check
from zoo.validation.inputs.samples import InputFiles, on_whole_pixels, samples_from
from zoo.validation.inputs.seeded import QUANTIZED_SCENES, SEARCH_SCENES, seeded_samples
from zoo.validation.parity.judge import Terms
from zoo.validation.parity.reference import Reference


@dataclass(frozen=True)
class Check:
    settings: Settings
    sample_files: InputFiles = field(default_factory=InputFiles)
    terms: Terms = field(default_factory=Terms)
    progress: Progress = lambda _: None

    def record(
        self,
        source: Runner,
        title: str,
        signature: Signature,
        preprocessing: Preprocessing | None,
        *,
        in_fp32: bool,
        for_an_image_input: bool,
    ) -> Reference:
        """`signature` is the source's, perhaps with its free sizes fixed."""
        if self.sample_files:
            samples = samples_from(self.sample_files, signature, preprocessing)
        else:
            scenes = QUANTIZED_SCENES if source.is_quantized else SEARCH_SCENES
            samples = seeded_samples(
                signature, preprocessing, scenes, other_ranges=in_fp32, sizes=sizes_to_check(source, signature)
            )
        reference = Reference.record(
            source,
            on_whole_pixels(samples, preprocessing) if for_an_image_input and preprocessing else samples,
            title,
            preprocessing,
        )
        reference.notes += self.sample_files.notes
        return reference
