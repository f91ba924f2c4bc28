"""Time `update` beside other trackers, on one thread: pytest benches"""

from functools import cache

import numpy as np
import pytest

from benches.peers import PEERS
from benches.shoal import shoal
from fishtrack import Tracker
from fishtrack.simulate import Tank
from tests import naive

WARM_UP = 35  # frames: by then lost tracks have piled up as far as they will
FRAMES = {5: 1000, 20: 500, 100: 100, 500: 20, 2000: 8, 20000: 8}
TIMED = [name for name in PEERS if name.startswith("fishtrack") or name.endswith("ByteTrack")]

# At least so many times as fast as each baseline, at each number of fish.
BYTETRACK = {5: 3.6, 20: 7, 100: 13, 500: 40, 2000: 170}
FISH = {5: 3, 20: 5, 100: 9, 500: 24, 2000: 100}
TARGETS = {
    "fishtrack bytetrack": {"pyxtrackers ByteTrack": BYTETRACK, "trackforge ByteTrack": {5: 2}},
    "fishtrack fish": {"pyxtrackers ByteTrack": FISH, "trackforge ByteTrack": {5: 1.7}},
    "fishtrack guppy": {"direct guppy": {10: 20, 50: 20}},
}

detections = cache(lambda fish: shoal(fish, WARM_UP + FRAMES[fish]))


def time_updates(benchmark, make, calls, name, fish, rounds=9):
    def warm_up():
        update = make().update
        for arguments in calls[:WARM_UP]:
            update(*arguments)
        return (update,), {}

    def run(update):
        for arguments in timed:
            update(*arguments)

    timed = calls[WARM_UP:]
    benchmark.extra_info.update(tracker=name, fish=fish, frames=len(timed), targets=TARGETS.get(name, {}))
    benchmark.pedantic(run, setup=warm_up, rounds=rounds)


@pytest.mark.parametrize("name", TIMED)
@pytest.mark.parametrize("fish", [5, 20, 100, 500, 2000])
def test_update(benchmark, name, fish):
    peer = PEERS[name]
    calls = [(peer.convert(dets),) for dets in detections(fish)]
    is_slow = not name.startswith(("fishtrack", "pyx")) and fish > 20
    time_updates(
        benchmark, lambda: peer.make(30), calls, name, fish, 1 if is_slow else 9 if fish < 2000 else 3
    )


@pytest.mark.parametrize("method", ["fish", "bytetrack"])
@pytest.mark.parametrize("giant", [False, True])
def test_twenty_thousand(benchmark, method, giant):
    frame_sized = np.array([[0, 0, *detections(20000)[0][:, 2:4].max(axis=0), 0.9]] * giant).reshape(-1, 5)
    calls = [(np.vstack([dets, frame_sized]),) for dets in detections(20000)]
    name = f"fishtrack {method}" + ", one frame-sized box" * giant
    time_updates(benchmark, lambda: Tracker(method), calls, name, 20000, rounds=3)


@cache
def filmed(fish):
    return [(moment.dets, moment.render()) for moment in Tank(fish, seconds=(WARM_UP + 60) / 30, seed=5)]


WITH_FRAMES = {
    "fishtrack guppy": lambda: Tracker("guppy"),
    "direct guppy": naive.Guppy,
    "fishtrack fish, frames": Tracker,
}


@pytest.mark.parametrize("name", WITH_FRAMES)
@pytest.mark.parametrize("fish", [10, 50])
def test_with_frames(benchmark, name, fish):
    time_updates(benchmark, WITH_FRAMES[name], filmed(fish), name, fish, rounds=3)
