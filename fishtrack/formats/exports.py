"""Tracks in the formats of other tools."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fishtrack.columns import TrackTable
from fishtrack.errors import InputError, needs_extra
from fishtrack.formats.cvat import write_cvat
from fishtrack.formats.mot import write_mot
from fishtrack.formats.tracks_csv import COLUMNS, as_cell

_VIA_HEADER = (
    "filename,file_size,file_attributes,region_count,region_id,region_shape_attributes,region_attributes"
)
_LARGEST_ARRAY = 4 * 10**9  # bytes


def write_parquet(path: str | Path, tracks: TrackTable) -> None:
    """Write the columns of tracks.csv as Parquet."""
    with needs_extra("cpu"):
        import pyarrow as pa
        import pyarrow.parquet as pq

    texts = (pa.array(column, pa.string()) for column in (tracks.class_name, tracks.state, tracks.name))
    columns = [tracks.frame, tracks.time, tracks.id, *tracks.xyxy.T, tracks.score, *texts, tracks.filled]
    with Path(path).open("wb") as file:
        pq.write_table(pa.table(columns, names=COLUMNS, metadata={"fishtrack.format": "1"}), file)


def write_via(path: str | Path, tracks: TrackTable) -> None:
    """Write VIA-tracks CSV, as the `movement` package loads it. A filled box has a confidence of 0."""
    firsts = tracks.frame.searchsorted(tracks.frame)
    counts = tracks.frame.searchsorted(tracks.frame, "right") - firsts
    sizes = (tracks.xyxy[:, 2:] - tracks.xyxy[:, :2]).round(6)
    boxes = np.column_stack((tracks.xyxy[:, :2], sizes, np.where(tracks.filled, 0, tracks.score)))
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        file.write(_VIA_HEADER + "\n")
        for row, (frame, fish, box) in enumerate(zip(tracks.frame, tracks.id.tolist(), boxes, strict=True)):
            x, y, width, height, confidence = box.tolist()
            shape = {"name": "rect", "x": x, "y": y, "width": width, "height": height}
            about = {"track": fish, "confidence": confidence, "state": tracks.state[row]}
            file.write(
                f'frame_{frame:08}.png,0,"{{""frame"": {frame}}}",{counts[row]},{row - firsts[row]},'
                f"{as_cell(json.dumps(shape))},{as_cell(json.dumps(about))}\n"
            )


def write_trajectories(path: str | Path, tracks: TrackTable, length: int = 0) -> None:
    """Write box centres as a (frames, fish, 2) .npy array, with fish in order of id and NaN where absent."""
    ids, columns = np.unique(tracks.id, return_inverse=True)
    shape = max(length, tracks.length), len(ids), 2
    if (size := 8 * np.prod(shape, dtype=float)) > _LARGEST_ARRAY:
        raise InputError(
            f"an array of {shape[0]:,} frames and {len(ids):,} ids would take {size / 1e9:,.0f} GB, and the "
            f"limit is {_LARGEST_ARRAY // 10**9} GB: track with --count, or use Parquet"
        )
    centres = np.full(shape, np.nan)
    centres[tracks.frame, columns] = (tracks.xyxy[:, :2] + tracks.xyxy[:, 2:]) / 2
    with Path(path).open("wb") as file:
        np.save(file, centres)


class Export(NamedTuple):
    """A file's name, and its writer, which is also given the recording's number of frames."""

    file: str
    write: Callable[[Path, TrackTable, int], None]


EXPORTS = {
    "parquet": Export("tracks.parquet", lambda path, tracks, _: write_parquet(path, tracks)),
    "mot": Export("tracks.mot.txt", lambda path, tracks, _: write_mot(path, tracks)),
    "via": Export("tracks.via.csv", lambda path, tracks, _: write_via(path, tracks)),
    "npy": Export("trajectories.npy", write_trajectories),
    "cvat": Export("tracks.cvat.xml", write_cvat),
}


def files_of(formats: Iterable[str]) -> list[str]:
    return [EXPORTS[name].file for name in dict.fromkeys(formats)]
