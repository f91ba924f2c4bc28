"""Where the real test data lies. It is other people's, so it is not in the repository."""

import os
from pathlib import Path

DATA = Path(os.environ.get("FISHTRACK_DATA", Path(__file__).parents[2] / "shared" / "data"))
