"""Each fish's health state, from the classes that a detector gives its boxes."""
