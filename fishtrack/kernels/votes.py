"""A track's class, voted over time in constant space."""

from fishtrack.kernels.jit import loop
from fishtrack.kernels.records import Record, record

# The vote is exact for a track that has had up to this many classes. After that a newcomer replaces the last.
_PLACES = 4
VOTES = record(classes=(float, (_PLACES,)), weights=(float, (_PLACES,)))


@loop
def open_vote(votes: Record, class_id: float) -> None:
    for place in range(_PLACES):
        votes.classes[place], votes.weights[place] = class_id, 0.0


@loop
def vote(votes: Record, class_id: float, score: float) -> float:
    """Count a vote, and return the class that now leads."""
    classes, weights = votes.classes, votes.weights
    place = 0
    while place < _PLACES - 1 and classes[place] != class_id:
        place += 1
    weight = max(score, 0.0) + (weights[place] if classes[place] == class_id else 0.0)
    while place > 0 and weight > weights[place - 1]:
        classes[place], weights[place] = classes[place - 1], weights[place - 1]
        place -= 1
    classes[place], weights[place] = class_id, weight
    return classes[0]


# The class that a track's boxes have had of late, and how surely, up to 1.
HABIT = record(class_id=float, steadiness=float)
_HABIT_TIME = 2.0  # seconds
CLASS_COST = 3.0  # log odds; so that a dead fish does not lose its id to a healthy one that swims over it


@loop
def follow_habit(habit: Record, class_id: float, seconds: float) -> None:
    change = min(seconds / _HABIT_TIME, 0.25)
    habit.steadiness = min(habit.steadiness + (change if class_id == habit.class_id else -change), 1.0)
    if habit.steadiness < 0:
        habit.class_id, habit.steadiness = class_id, 0.0
