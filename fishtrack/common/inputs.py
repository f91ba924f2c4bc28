"""Put whatever a detector gave, its frame and its class names into the forms that the rest works on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fishtrack.common.options import OptionError
from fishtrack.errors import InputError

ClassNames = Sequence[str] | Mapping[int, str]

MAX_DETECTIONS = 1_000_000
FLOAT = np.dtype(np.float64)
_EXPECTED = "dets must be N rows of x1, y1, x2, y2[, score[, class]]"


def as_array(dets: Any) -> NDArray[np.float64]:
    """Return `dets` as a plain C-ordered float64 array of 4, 5 or 6 columns, with no copy if it is one."""
    if type(dets) is not np.ndarray:
        dets = _from_object(dets)
    if dets.dtype is not FLOAT or not dets.flags.carray:
        dets = _as_floats(dets)
    if dets.ndim == 2:
        count, columns = dets.shape
        if 4 <= columns <= 6 and count <= MAX_DETECTIONS:
            return dets
    if dets.ndim in (1, 2) and len(dets) == 0:
        return np.empty((0, 6))
    if dets.ndim == 2 and len(dets) > MAX_DETECTIONS:
        raise InputError(f"dets has {len(dets):,} rows, and the limit for one frame is {MAX_DETECTIONS:,}")
    hint = " For one box, pass [box]." if dets.ndim == 1 and 4 <= len(dets) <= 6 else ""
    if dets.shape[1:] == (7,):
        hint = " For YOLOX's seven columns, the score is the fifth times the sixth."
    raise InputError(f"{_EXPECTED}, but its shape is {dets.shape}.{hint}")


def as_rows(dets: Any) -> NDArray[np.float64]:
    """Like `as_array`, but always of 6 columns: a missing score is 1 and a missing class is 0."""
    given = as_array(dets)
    if given.shape[1] == 6:
        return given
    rows = np.zeros((len(given), 6))
    rows[:, 4] = 1.0
    rows[:, : given.shape[1]] = given
    return rows


def _from_object(dets: Any) -> NDArray[Any]:
    if dets is None:
        return np.empty((0, 6))
    if isinstance(dets, np.ma.MaskedArray):
        return _as_floats(np.ma.filled(dets.astype(float), np.nan))
    dets = getattr(dets, "boxes", dets)  # an Ultralytics result
    if isinstance(dets, list) and dets and hasattr(dets[0], "boxes"):
        raise InputError("dets is a list of results. Pass one frame's, such as results[0]")
    if not hasattr(dets, "xyxy"):
        return _as_floats(dets)
    rows = as_rows(_as_floats(dets.xyxy)).copy()
    # supervision's names, then Ultralytics'
    for column, names in ((4, ("confidence", "conf")), (5, ("class_id", "cls"))):
        for name in names:
            if (values := getattr(dets, name, None)) is not None:
                values = _as_floats(values)
                if values.shape != (len(rows),):
                    raise InputError(
                        f"dets has {len(rows)} boxes, but its {name} has the shape {values.shape}"
                    )
                rows[:, column] = values
    return rows


def _as_floats(values: Any) -> NDArray[np.float64]:
    if hasattr(values, "detach"):  # a PyTorch tensor: perhaps on a GPU, or of a type that NumPy lacks
        values = values.detach().cpu().double().numpy()
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        return array.astype(FLOAT, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{_EXPECTED}, but it does not hold rows of real numbers: {error}") from None


def as_image(frame: Any) -> NDArray[np.uint8]:
    """Return a frame as (H, W, 1) grey, or as (H, W, 3 or 4) BGR, with no copy."""
    image = np.asarray(frame)
    image = image[..., None] if image.ndim == 2 else image
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] not in (1, 3, 4) or image.size == 0:
        hint = " A time is passed as time=." if isinstance(frame, float | int) else ""
        got = f"{image.dtype} of shape {np.shape(frame)}" if image.ndim else type(frame).__name__
        raise InputError(f"frame must be a BGR or grey uint8 image, not {got}.{hint}")
    return image


def class_list(classes: ClassNames | None) -> list[str] | None:
    """Names in the order of their classes. A mapping, as Ultralytics has, may leave some out."""
    if classes is None:
        return None
    if isinstance(classes, Mapping):
        classes = [classes.get(index, f"class {index}") for index in range(max(classes, default=-1) + 1)]
    if isinstance(classes, str) or not all(isinstance(name, str) for name in classes):
        raise OptionError(f"classes must be a list of names in the detector's order, not {classes!r}")
    return list(classes)
