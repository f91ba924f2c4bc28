"""Track a folder of recordings, on local processes or on a Dask cluster."""

from fishtrack.batch.folder import SUMMARY, as_table, track_folder
from fishtrack.batch.job import Outcome

__all__ = ["SUMMARY", "Outcome", "as_table", "track_folder"]
