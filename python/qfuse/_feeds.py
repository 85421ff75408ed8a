"""One of a user's feeds, in whatever form it has, as arrays by the names of the inputs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._arrays import Native, to_native
from ._core import DataError

Feed = dict[str, Native]


class Input(NamedTuple):
    name: str
    rank: int | None
    # One that is optional, or has a default value, is given by name or not at all.
    is_needed: bool


def is_array(item: object) -> bool:
    return hasattr(item, "__dlpack__")


def shape_of_array(array: Any) -> tuple[int, ...]:  # noqa: ANN401
    return tuple((array if hasattr(array, "shape") else np.from_dlpack(array)).shape)


def is_nested_list(given: object) -> bool:
    """Whether it is lists within lists of plain numbers or strings, with no ragged edge."""

    def shape_of(item: object) -> tuple[int, ...] | None:
        if not isinstance(item, list | tuple):
            return () if isinstance(item, int | float | str | bytes | np.generic) else None
        shapes = set(map(shape_of, item))
        inner = shapes.pop() if len(shapes) == 1 else None
        return None if inner is None else (len(item), *inner)

    return shape_of(given) is not None


def in_order(given: Sequence[Any], needed: list[Input], number: int) -> dict[str, Any]:
    """What follows the inputs is taken for labels, unless it looks like more of the first."""
    # A pair of a text and its label has elements of two kinds.
    one_kind = len({isinstance(item, str | bytes) for item in given}) == 1
    if len(needed) == 1 and one_kind and is_nested_list(given):
        return {needed[0].name: given if len(given) > 1 else given[0]}
    if needed and len(given) > len(needed) and all(map(is_array, given)):
        kinds = {(shape_of_array(item), getattr(item, "dtype", None)) for item in given}
        rank = len(shape_of_array(given[0]))
        is_pair = len(given) == len(needed) + 1 and needed[0].rank in (None, rank)
        if len(kinds) == 1 and not is_pair:
            raise DataError(
                f"feed {number} is a list of {len(given)} arrays of one shape, and the model takes "
                f"{len(needed)}; give one array for each input. A DataLoader makes such a list of "
                "samples that are lists of numbers, so let the dataset return arrays"
            )
    return {each.name: item for each, item in zip(needed, given, strict=False)}


def array_for(name: str, value: object, number: int) -> Native:
    def refuse(cause: object, advice: str) -> DataError:
        return DataError(f"cannot use input '{name}' of feed {number}: {cause}; {advice}")

    if (
        isinstance(value, list | tuple)
        and len(value) > 1
        and any(is_array(item) and len(shape_of_array(item)) == 1 for item in value)
    ):
        raise refuse(
            "it is a list of vectors, which may be its rows or its columns",
            "stack them. A DataLoader gives columns where the samples are lists of numbers, so "
            "let the dataset return arrays",
        )
    try:
        return to_native(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        advice = "give a NumPy array, or a tensor on the CPU of a type that NumPy has"
        raise refuse(error, advice) from error


def to_feed(given: object, inputs: list[Input], number: int) -> Feed:
    """Takes arrays by name or in the order of the inputs. Others, such as labels, are dropped."""
    if not isinstance(given, Mapping):
        needed = [each for each in inputs if each.is_needed] or inputs
        given = in_order(given if isinstance(given, tuple | list) else [given], needed, number)
    names = [each.name for each in inputs]
    if inputs and not any(name in given for name in names):
        raise DataError(
            f"feed {number} has the keys {list(given)}, and the model's inputs are {names}; "
            "name each array after its input"
        )
    return {name: array_for(name, given[name], number) for name in names if name in given}
