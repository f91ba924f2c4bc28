"""The tracking methods, one file each."""

from fishtrack.methods.base import Method
from fishtrack.methods.bytetrack import ByteTrack

METHODS: dict[str, type[Method]] = {"bytetrack": ByteTrack}
