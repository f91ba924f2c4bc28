"""One run: from a recording and its settings to a folder of results."""
