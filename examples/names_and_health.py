"""Name two fish, read their health states, and know them again in another recording."""

from pathlib import Path
from tempfile import TemporaryDirectory

from fishtrack import Tracker
from fishtrack.simulate import Classifier, Tank

tank = Tank(fish=4, seconds=12, size=(640, 360), rotten_tail={2: 0}, classifier=Classifier(accuracy=0.8))
moments = list(tank)
today, tomorrow = moments[:180], moments[240:]

tracker = Tracker(classes=tank.classes)
for moment in today:
    tracks = tracker.update(moment.dets, moment.render())
    if moment.index == 0:
        tracker.label(tracks.id[0], "Nemo")
        tracker.label(tracks.id[1], "Bob")
print(tracks)

with TemporaryDirectory() as folder:
    tracker.gallery.save(Path(folder, "gallery.json"))
    tracker = Tracker(classes=tank.classes, gallery=Path(folder, "gallery.json"))
for moment in tomorrow:
    tracks = tracker.update(moment.dets, moment.render())
for name, state in zip(tracks.name, tracks.state, strict=True):
    print(f"{name or 'A fish with no name'}: {state}")
