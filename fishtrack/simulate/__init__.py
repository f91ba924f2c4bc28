"""A seeded fish tank with ground truth, noisy detections and rendered frames."""

from fishtrack.simulate.detector import Classifier, Noise
from fishtrack.simulate.tank import Moment, Tank, Truth

__all__ = ["Classifier", "Moment", "Noise", "Tank", "Truth"]
