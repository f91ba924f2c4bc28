"""Train the two papers' detectors and export them. Only this package imports PyTorch."""
