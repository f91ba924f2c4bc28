"""Track fish, keep their identities, and tell which one is unwell."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fishtrack.detectors import load_detector as load_detector
    from fishtrack.errors import FishtrackError as FishtrackError
    from fishtrack.methods.guppy import similarity as similarity
    from fishtrack.sequence import Recording as Recording
    from fishtrack.sequence import track_sequence as track_sequence
    from fishtrack.tracker import Tracker as Tracker
    from fishtrack.tracks import Tracks as Tracks

__version__ = "0.1.0"

# Names load on first use, so that `fishtrack --help` does not wait for Numba.
_MODULES = {
    "FishtrackError": "errors",
    "Recording": "sequence",
    "Tracker": "tracker",
    "Tracks": "tracks",
    "load_detector": "detectors",
    "similarity": "methods.guppy",
    "track_sequence": "sequence",
}
__all__ = [
    "FishtrackError",
    "Recording",
    "Tracker",
    "Tracks",
    "load_detector",
    "similarity",
    "track_sequence",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'fishtrack' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"fishtrack.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
