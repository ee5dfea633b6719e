"""What to build, and from what."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo._build.loss_limit import LossLimit
from zoo._build.sources.source import LoadedSource
from zoo._core.errors import ZooError
from zoo._core.files import content_hash, location_hash
from zoo._core.records import FreeSizes, Precision, Preprocessing, Progress
from zoo._options.groups import ExportOptions
from zoo._options.parsing import check_share, files_of, parse_precision, parse_sizes
from zoo._quantize.calibration import Calibration
from zoo.converters.formats import FORMATS, parse_targets
from zoo.converters.formats.format import Format
from zoo.validation.inputs.samples import InputFiles


@dataclass(frozen=True)
class Source:
    """A job that has not been loaded yet, which a cached build never needs."""

    name: str
    prepare: Callable[[], LoadedSource]
    settings: dict[str, Any]
    files: Sequence[Path]
    """The user's own. With the settings, their content decides what is built."""
    location: dict[str, Any]
    """The fields of Weights that say where those files are today."""
    screen: Callable[[], None] = lambda: None
    """Refuses what it can before any framework is imported or any worker is started."""
    given: Path | str | None = None
    """The path, URL or name that the user gave for the weights."""
    weight_files: Sequence[Path] | None = None
    """Those whose hash the manifest will record, where that is known before they are read."""

    @property
    def location_hash(self) -> str | None:
        return None if self.given is None else location_hash(self.given)


@dataclass(frozen=True, kw_only=True)
class Request:
    targets: Sequence[Format]
    out: Path | None
    precision: Precision
    weight_bits: int
    calibration: Calibration
    min_agreement: float | None
    loss_limit: LossLimit | None
    samples: InputFiles
    parity: bool
    safe_names: bool
    image_input: bool
    sizes: FreeSizes
    jobs: int | None
    cache: bool
    overwrite: bool
    progress: Progress

    @classmethod
    def parse(cls, targets: str | Iterable[str], options: ExportOptions, progress: Progress | None) -> Request:
        request = cls(
            targets=parse_targets(targets),
            out=Path(options["out"]).expanduser() if options["out"] else None,
            precision=parse_precision(options["precision"]),
            weight_bits=options["weight_bits"],
            calibration=Calibration.parse(options),
            min_agreement=options["min_agreement"],
            loss_limit=LossLimit.parse(options, options["bit_depth"]),
            samples=files_of(options["samples"], options["bit_depth"]),
            parity=options["parity"],
            safe_names=options["safe_names"],
            image_input=options["image_input"],
            sizes=parse_sizes(options["coreml_sizes"]),
            jobs=options["jobs"],
            # A verdict on labels would be stale once they or their images change.
            cache=options["cache"] and not options["data"],
            overwrite=options["overwrite"],
            progress=progress or (lambda _: None),
        )
        request._check()
        return request

    def folder(self, name: str) -> Path:
        return self.out or Path("artifacts", name if self.precision == "fp32" else f"{name}-{self.precision}")

    def identity(self, source: Source) -> list[Any]:
        """All that the user gave and that decides an artifact, as a key for the cache."""
        groups = (source.files, self.calibration.images.paths, self.samples.paths)
        return [
            source.name,
            source.settings,
            [[(file.name, content_hash([file])) for file in group] for group in groups],
            [(files.bit_depth, list(files.notes)) for files in (self.calibration.images, self.samples)],
            self.calibration.identity,
            [self.precision, self.weight_bits, self.min_agreement, self.parity, self.safe_names, self.image_input],
            self.sizes.model_dump(),
        ]

    def check_model(self, quantized: bool, preprocessing: Preprocessing | None) -> None:
        if self.image_input and preprocessing is None:
            raise ZooError("--image-input needs the scaling to build in. Give --mean and --std.")
        if quantized and self.precision != "fp32":
            raise ZooError("This model is quantised already. Leave out --precision.")

    def _check(self) -> None:
        check_share(self.min_agreement)
        for target in self.targets:
            target.check_writable()
        if self.jobs is not None and self.jobs < 0:
            raise ZooError(f"--jobs cannot be {self.jobs}.")
        for_core_ml = {"--image-input": self.image_input, "--coreml-sizes": self.sizes != FreeSizes()}
        for flag in filter(for_core_ml.get, for_core_ml):
            if not any(target.takes_images for target in self.targets):
                having = " and ".join(name for name, entry in FORMATS.items() if entry.takes_images)
                raise ZooError(f"{flag} is for the {having} targets.")
        if self.weight_bits not in (7, 8) or (self.weight_bits == 8 and self.precision != "int8"):
            raise ZooError("--weight-bits is 7 or 8, and is for --precision int8.")
        if self.precision == "fp32":
            if self.calibration or self.min_agreement:
                raise ZooError("--calibration and --min-agreement are for --precision fp16 or int8.")
            if self.loss_limit:
                raise ZooError("--data and --max-loss are for --precision fp16 or int8. For fp32, run `zoo evaluate`.")
            return
        if without := [target.name for target in self.targets if not target.offers("Reducer")]:
            having = ", ".join(name for name, entry in FORMATS.items() if entry.offers("Reducer"))
            raise ZooError(f"{' and '.join(without)} cannot be written in {self.precision}. These can: {having}.")
        if self.precision == "int8" and not self.calibration:
            raise ZooError("--precision int8 needs --calibration IMAGES: images like those that the model will see.")
        if not self.parity:
            raise ZooError(f"--precision {self.precision} needs parity, which chooses the layers that stay in float.")
