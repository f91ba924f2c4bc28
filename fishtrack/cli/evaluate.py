"""`fishtrack eval`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo


def evaluate(
    truth: Annotated[
        Path,
        Argument(
            metavar="TRUTH", help="Ground truth: a file, a sequence's folder, or a folder of sequences."
        ),
    ],
    tracks: Annotated[
        Path,
        Argument(
            metavar="TRACKS",
            help="Tracks: a file, a run's folder with its corrections, or a folder with either for each "
            "sequence.",
        ),
    ],
    every: Annotated[
        int | None,
        Option(metavar="N", help="Score every Nth frame. By default, the frames that the run used."),
    ] = None,
    first_frame: Annotated[
        int | None, Option(metavar="N", min=0, max=1, help="Whether TRACKS counts frames from 0 or from 1.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Score tracks against ground truth with HOTA, MOTA and IDF1."""
    from fishtrack.evaluation import combine, evaluate_files

    scores = evaluate_files(truth, tracks, every=every, first_frame=first_frame)
    overall = combine(scores.values())
    if as_json:
        sequences = {name: score._asdict() for name, score in scores.items()}
        echo(json.dumps({"format": 1, "sequences": sequences, "overall": overall._asdict()}, indent=2))
        return
    rows = [*scores.items(), ("Overall", overall)] if len(scores) > 1 else [*scores.items()]
    width = max(len("Sequence"), *map(len, scores))
    echo(f"{'Sequence':<{width}}    HOTA    MOTA    IDF1  Id switches")
    for name, (hota, mota, idf1, switches) in rows:
        echo(f"{name:<{width}}{hota:8.1f}{mota:8.1f}{idf1:8.1f}{switches:13}")
