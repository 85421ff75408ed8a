"""Runs models with the onnxruntime that the user has installed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _npu
from ._arrays import Native, to_native

# As `onnxruntime.InferenceSession` takes them: names, or pairs of a name and its options.
Providers = Sequence[str | tuple[str, dict[str, Any]]]
Arrays = dict[str, NDArray[Any]]
CPU = "CPUExecutionProvider"


def flat(value: object) -> NDArray[Any]:
    """All the elements of a sequence, a map or an optional."""
    if isinstance(value, list | dict):
        parts = [flat(part) for part in (value.values() if isinstance(value, dict) else value)]
        return np.concatenate(parts) if parts else flat(None)
    return np.zeros(0, np.float32) if value is None else np.asarray(value).ravel()


def output_of(value: object) -> Native | None:
    try:
        return to_native(value if isinstance(value, np.ndarray) else flat(value))
    except TypeError:
        return None


@dataclass
class Session:
    session: Any
    # The session reads them where they lie.
    weights: object

    def run(self, feed: Arrays) -> list[Native | None]:
        return [output_of(value) for value in self.session.run(None, feed)]


@dataclass
class Compiled(Session):
    device: str
    on_cpu: list[str]


class Runtime:
    def __init__(
        self, custom_ops: list[Path], may_saturate: bool, providers: Providers | None = None
    ) -> None:
        try:
            import onnxruntime
        except ModuleNotFoundError as error:
            raise ImportError(
                "running a model needs ONNX Runtime: pip install onnxruntime, or its build for "
                "your accelerator"
            ) from error
        self.ort = onnxruntime
        self.custom_ops = custom_ops
        self.may_saturate = may_saturate
        self.providers = list(providers or [CPU])
        names = {entry if isinstance(entry, str) else entry[0] for entry in self.providers}
        # The runtime would only warn, and take the processor.
        if missing := names - set(available := onnxruntime.get_available_providers()):
            raise ValueError(
                f"this onnxruntime has no {missing.pop()}, only {', '.join(available)}"
            )
        self.on_cpu = names == {CPU}
        self.has_npu = _npu.is_installed()
        self.settings(1)

    def settings(self, threads: int) -> Any:  # noqa: ANN401
        options = self.ort.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = threads
        options.add_session_config_entry(
            "session.x64quantprecision", "0" if self.may_saturate else "1"
        )
        for library in self.custom_ops:
            # The loader would look for a bare name among the system's libraries.
            options.register_custom_ops_library(str(library.absolute()))
        return options

    def load(self, model: bytes, weights: Arrays, options: Any) -> Session:  # noqa: ANN401
        values = [self.ort.OrtValue.ortvalue_from_numpy(weight) for weight in weights.values()]
        if values:
            options.add_external_initializers(list(weights), values)
        providers = None if options.has_providers() else self.providers
        session = self.ort.InferenceSession(model, options, providers, enable_fallback=False)
        return Session(session, (weights, values))

    def open(
        self, model: bytes, weights: Arrays, threads: int, optimize: bool, lean: bool
    ) -> Session:
        options = self.settings(threads)
        if not optimize:
            options.graph_optimization_level = self.ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = not lean
        return self.load(model, weights, options)

    def compile(self, model: bytes, weights: Arrays, architecture: int) -> Compiled:
        options = self.settings(1)
        _npu.add_provider(options, architecture)
        made = self.load(model, weights, options)
        device = f"Qualcomm's {_npu.backend()} v{architecture}"
        return Compiled(made.session, made.weights, device, _npu.nodes_on_cpu(made.session))

    def save_fused(self, model: bytes, weights: Arrays, path: Path) -> None:
        options = self.settings(1)
        # The higher levels would add only layout changes, and prepacking changes no node.
        options.graph_optimization_level = self.ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.optimized_model_filepath = str(path)
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", "weights"
        )
        self.load(model, weights, options)
