"""Building each of a project's plans, unless its folder is up to date. One that fails never costs another."""

from __future__ import annotations

import contextlib
import functools
import inspect
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo._build.sources.finding import Declared
from zoo._core.arguments import type_name
from zoo._core.errors import ZooError, summary, worst_of
from zoo._core.installed import not_installed
from zoo._core.libraries import quiet
from zoo._core.records import Progress
from zoo._models.hubs.in_memory import is_torch_object
from zoo._project import functions
from zoo._project.freshness import Inputs
from zoo._project.keys import ONLY_OF_A_FUNCTION
from zoo._project.planning import PYTHON, Plan
from zoo._store.build_cache import environment
from zoo._store.build_folder import Build, BuildFolder, as_build, previous_build
from zoo._store.json_files import read_record
from zoo._store.manifest import MANIFEST, PARITY
from zoo._store.project_record import Declaration, declarations_in, declare, is_left_over, manifest_hash
from zoo._store.project_stamp import write_stamp
from zoo.validation.parity.results import ParityReport

_FINDS = {"classes": "labels"}


@dataclass(frozen=True, kw_only=True)
class Builder:
    home: Path
    """The project's folder."""
    out: Path
    overrides: dict[str, Any]
    """Options of the command, which win over the file's."""
    progress: Progress
    build: Callable[..., Build]
    convert: Callable[..., Build]
    evaluate: Callable[..., dict[str, Any]]

    def run(self, project: str, declared: Sequence[Plan], plans: Sequence[Plan]) -> list[Build]:
        """`declared` is all that the file named `project` holds, and `plans` what is asked for now."""
        builds: list[Build] = []
        errors: dict[str, ZooError] = {}
        earlier, asked = declarations_in(self.out) or {}, {plan.name: tuple(plan.targets) for plan in plans}
        outdated = {name: each.outdated for name, each in earlier.items() if name not in asked}
        unchanged = {plan.name for plan in plans if self._is_unchanged(plan)}
        outdated |= {name: manifest_hash(self.out / name) for name in asked.keys() - unchanged}

        def record() -> None:
            records = {
                p.name: Declaration(
                    targets=tuple(p.targets), asked=asked.get(p.name, ()), outdated=outdated.get(p.name)
                )
                for p in declared
            }
            declare(self.out, project, records, self.overrides["overwrite"])

        if any(outdated.get(name) for name in asked):  # A run that is killed must not leave an earlier pass standing.
            record()
        try:
            for plan in plans:
                outdated[plan.name] = manifest_hash(self.out / plan.name)
                try:
                    builds.append(self._up_to_date(plan))
                    outdated[plan.name] = None
                except (ZooError, OSError, ModuleNotFoundError) as error:
                    errors[plan.name] = failure = _as_zoo_error(error)
                    builds += [failure.result] if isinstance(failure.result, Build) else []
                    self.progress(f"{plan.name} did not pass")
        finally:
            record()
        for folder in (path.parent for path in sorted(self.out.glob(f"*/{MANIFEST}"))):
            manifest = previous_build(folder)
            for artifact in (a for t, a in (manifest.artifacts if manifest else {}).items() if is_left_over(folder, t)):
                self.progress(f"{folder / artifact.path} is no longer declared. It is kept until you delete it")
        if errors:
            lines = [f"{name}: {error}" for name, error in errors.items()]
            headline = f"{len(errors)} of {len(plans)} builds did not pass."
            raise worst_of(list(errors.values()))("\n".join([headline, *lines]), builds)
        return builds

    @functools.cached_property
    def _environment(self) -> list[Any]:
        return environment()

    def _inputs(self, plan: Plan) -> Inputs:
        beside = list(functions.files_of_project(self.home)) if plan.kind == "function" else []
        # A function may look for a file, or take the latest, so the names of all count.
        return Inputs(plan, self.home, [self._environment, beside], filter(functions.is_read_natively, beside))

    def _is_unchanged(self, plan: Plan) -> bool:
        with contextlib.suppress(ZooError, OSError):  # Building it says what is wrong.
            return self._inputs(plan).are_those_of(self.out / plan.name)
        return False

    def _up_to_date(self, plan: Plan) -> Build:
        folder, options, inputs = self.out / plan.name, plan.options | self.overrides, self._inputs(plan)
        if options.get("cache", True) and inputs.are_those_of(folder):
            self.progress(f"{plan.name} is unchanged")
            return as_build(folder, BuildFolder.open(folder).manifest, read_record(ParityReport, folder / PARITY))
        self.progress(f"Building {plan.name}")
        options |= {"out": folder, "progress": self.progress}
        found = functions.Reading(set(), set())
        if plan.kind == "function":
            build, found = self._convert_result(plan, options)
        else:
            build = (self.build if plan.kind == "catalogue" else self.convert)(plan.source, plan.targets, **options)
        try:
            if plan.labelled and build.manifest["task"] != "embedding":  # Alone, its vectors have no accuracy.
                found.files.update(self._measure(plan, folder))
            if stamp := inputs.stamp(folder, *found):
                write_stamp(stamp, folder, options["overwrite"])
        except ZooError as error:
            error.result = build
            raise
        return build

    def _convert_result(self, plan: Plan, options: dict[str, Any]) -> tuple[Build, functions.Reading]:
        own = {key: options.pop(key) for key in ONLY_OF_A_FUNCTION & options.keys()}
        with contextlib.ExitStack() as stack:
            stack.enter_context(quiet())
            model, found = stack.enter_context(functions.returned_by(self.home, str(plan.source)))
            example = tuple(own["example"]) if "example" in own else None
            if isinstance(model, tuple) and len(model) == 2 and is_torch_object(model[0]):
                model, example = model
            if inspect.isroutine(model) or isinstance(model, functools.partial):
                model = self._frozen(model, plan, own, Path(stack.enter_context(tempfile.TemporaryDirectory())))
            elif not (is_torch_object(model) or hasattr(model, "layers") or hasattr(model, "ir_version")):
                wanted = "a Keras model, a PyTorch module or a slim definition"
                raise ZooError(f"{plan.source} returned {type_name(model)}, and not {wanted}.")
            elif idle := sorted(plan.own_keys & {"weights", "raw_weights", "size"}):
                raise ZooError(f"'{idle[0]}' is for a slim definition. Any other function returns its model whole.")
            elif is_torch_object(model) and example is None and not hasattr(model, "pretrained_cfg"):
                raise ZooError("A PyTorch module needs the shape of its input, as in: example = [1, 3, 224, 224]")
            declared = Declared(model, plan.model, f"{PYTHON}{plan.source}")
            example = example if is_torch_object(model) else None
            return self.convert(declared, plan.targets, example=example, **options), found

    def _frozen(self, definition: Callable[..., Any], plan: Plan, options: dict[str, Any], work: Path) -> object:
        from zoo._project.slim_definitions import frozen

        try:
            return frozen(definition, plan.model, options, work)
        except (ZooError, OSError):
            raise
        except Exception as error:
            raise functions.raised_in(self.home / str(plan.source).rpartition(":")[0], error) from error

    def _measure(self, plan: Plan, folder: Path) -> set[Path]:
        """Keep the accuracy in the folder. Return the images, which a file of labels may have anywhere."""
        from zoo._media.video.single_frames import file_of
        from zoo._options.labelled_data import LabelledData

        overwrite = self.overrides["overwrite"]
        kind = self.evaluate(folder, speed=False, overwrite=overwrite, progress=self.progress, **plan.labelled)
        given: Any = dict.fromkeys(("pictures", "frames", "only", "margin")) | plan.labelled
        finds = _FINDS.get(kind["data"]["kind"], kind["data"]["kind"])
        return set(map(file_of, LabelledData.parse(given, given["bit_depth"]).scorer(finds).images))


def _as_zoo_error(error: Exception) -> ZooError:
    if isinstance(error, ModuleNotFoundError) and error.name:
        return not_installed(error.name)
    return error if isinstance(error, ZooError) else ZooError(summary(error))
