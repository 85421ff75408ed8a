"""Whatever holds a user's samples, as a source that gives the same feeds on every pass."""

import io
import itertools
import operator
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from os import PathLike
from typing import Any, Protocol, runtime_checkable

from ._feeds import Feed, Input, is_array, to_feed


@runtime_checkable
class Reader(Protocol):
    def get_next(self) -> Mapping[str, Any] | None: ...


Samples = str | PathLike[str] | Mapping[str, Any] | Iterable[Any] | Reader

# What has no length may never end, so it is read only this far.
MOST_FEEDS = 10_000
MOST_BYTES = 4 << 30


def feeds_of(reader: Reader) -> Iterator[Mapping[str, Any]]:
    def goes_on(feed: object) -> bool:
        return feed is not None and not (isinstance(feed, Mapping) and not feed)

    feeds: Iterator[Any] = (reader.get_next() for _ in itertools.count())
    return itertools.takewhile(goes_on, feeds)


class Source:
    """A list is read where it is. Anything else is read once, and kept in a temporary file.

    A generator gives nothing a second time, and a loader that shuffles gives other feeds.
    """

    def __init__(
        self, samples: Mapping[str, Any] | Iterable[Any] | Reader, stack: ExitStack
    ) -> None:
        self.feeds: Iterable[object]
        if isinstance(samples, Reader):
            self.feeds = feeds_of(samples)
        elif isinstance(samples, Mapping) or is_array(samples):
            self.feeds = [samples]
        else:
            self.feeds = samples
        self.count = len(self.feeds) if isinstance(self.feeds, list | tuple) else 0
        self.cut_short = ""
        if not isinstance(self.feeds, list | tuple):
            self.stated_length = operator.length_hint(samples)
            self.unread = enumerate(self.feeds)
            self.file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def read(self, described: list[tuple[str, int | None, bool]]) -> Iterator[Feed]:
        inputs = [Input(*each) for each in described]
        if isinstance(self.feeds, list | tuple):
            return (to_feed(feed, inputs, number) for number, feed in enumerate(self.feeds))
        return self.replay(inputs)

    def replay(self, inputs: list[Input]) -> Iterator[Feed]:
        position = 0
        while position < self.file.seek(0, io.SEEK_END) or self.store_next(inputs):
            self.file.seek(position)
            feed = pickle.load(self.file)
            position = self.file.tell()
            yield feed

    def store_next(self, inputs: list[Input]) -> bool:
        if self.cut_short or (entry := next(self.unread, None)) is None:
            return False
        number, feed = entry
        if number >= self.stated_length and (
            number >= MOST_FEEDS or self.file.tell() >= MOST_BYTES
        ):
            self.cut_short = (
                f"the samples have no length and had not ended, so only the first {number} feeds "
                "were used; choose how many with itertools.islice, or give a list"
            )
            return False
        pickle.dump(to_feed(feed, inputs, number), self.file, pickle.HIGHEST_PROTOCOL)
        return True
