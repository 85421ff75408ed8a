"""The command line of a script that prints a table with a row for each model."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

from feeds import ModelFiles


def print_table(
    description: str | None, columns: list[str], row: Callable[[Path, ModelFiles, Path], str]
) -> None:
    """`row` gets the program, a model, and an empty folder for its results."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("program", type=Path)
    parser.add_argument("models", type=Path, help="the folder that models.py wrote")
    parser.add_argument("names", nargs="+")
    arguments = parser.parse_args()
    print(f"| Model | {' | '.join(columns)} |")
    print("|---|" + "--:|" * len(columns))
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as folder:
            files = ModelFiles(arguments.models.resolve(), name)
            print(row(arguments.program, files, Path(folder)), flush=True)
