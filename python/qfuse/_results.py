"""What the verbs return."""

from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

from . import _core

if TYPE_CHECKING:
    import onnx


class QfuseWarning(UserWarning):
    """A result is degraded, slower than float, or otherwise not what one would expect."""


@dataclass(frozen=True, eq=False)
class Model:
    """An ONNX model in memory. Every verb takes one."""

    _native: _core.Model = field(repr=False)

    def save(self, path: str | PathLike[str], *, external_data: bool = False) -> int:
        """Writes it whole or not at all, and returns the number of bytes.

        With `external_data`, and always above 2 GB, the weights go to a file beside it. It refuses
        a path that the model was made from, such as its source or its samples.
        """
        return self._native.save(path, external_data)

    def serialize(self) -> bytes:
        """Its bytes, as `onnxruntime.InferenceSession` takes them."""
        return self._native.serialize()

    def to_proto(self) -> "onnx.ModelProto":
        """Needs the package `onnx`."""
        import onnx

        return onnx.load_model_from_string(self.serialize())


@dataclass(frozen=True, eq=False)
class Findings:
    """`report` has the figures, and `str()` gives what the command would print."""

    report: dict[str, Any]
    _text: str = field(repr=False)
    _page: str = field(repr=False)

    def __str__(self) -> str:
        return self._text

    def _repr_html_(self) -> str | None:
        """What a notebook shows."""
        return self._page or None


@dataclass(frozen=True, eq=False)
class Result(Findings, Model):
    """A model that a verb has made, with the report on it."""
