"""Errors whose message is meant for the user. The command line prints them as one line."""

from collections.abc import Iterator
from contextlib import contextmanager


class FishtrackError(Exception):
    """Something that the user can put right."""


class InputError(FishtrackError, ValueError):
    """Data, a file or an option that cannot be used as it is."""


class MissingExtraError(FishtrackError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into one line with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{error.name} is not installed. In your clone of fishtrack, run: pip install ".[{extra}]"'
        ) from None
