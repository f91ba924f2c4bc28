"""Track a detector's boxes frame by frame, then refine the whole recording. Needs only the base install."""

from fishtrack import Tracker, track_sequence
from fishtrack.simulate import Tank

detections = [moment.dets for moment in Tank(fish=5, seconds=10)]  # rows of x1, y1, x2, y2, score, class

tracker = Tracker(fps=30)
for dets in detections:
    tracks = tracker.update(dets)
print(tracks)

results = track_sequence(detections, fps=30, count=5, refine=True)
print(f"Refined: ids {results[-1].id.tolist()}, with {len(results.crossings)} crossings worth a look")
