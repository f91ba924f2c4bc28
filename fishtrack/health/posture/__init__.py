"""What a fish's body shows, beyond its box: that it is off balance, or that a current carries it."""
