"""What the scripts that drive the peers share: their command line and their source of samples."""

import argparse
from pathlib import Path

from onnxruntime.quantization import CalibrationDataReader

from feeds import Feed, read_feeds


class FeedReader(CalibrationDataReader):
    """The first feeds of an .npz file, in the form that both peers read."""

    def __init__(self, path: Path, limit: int | None) -> None:
        self.feeds = read_feeds(path)[:limit]
        self.rewind()

    def get_next(self) -> Feed | None:
        return next(self.remaining, None)

    def get_first(self) -> Feed:
        return self.feeds[0]

    def rewind(self) -> None:
        self.remaining = iter(self.feeds)


def command_line(description: str | None) -> argparse.ArgumentParser:
    """A parser with the arguments that every peer takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("model", type=Path, help="float model; it is never written")
    parser.add_argument("calibration", type=Path, help=".npz of feeds stacked on a new first axis")
    parser.add_argument("output", type=Path, help="quantized model")
    parser.add_argument("--feeds", type=int, help="use only this many feeds")
    parser.add_argument("--method", choices=("max", "entropy"), default="max")
    return parser
