"""Follow a camera that is knocked, by the edges of the empty tank."""

from collections.abc import Sequence
from copy import copy

import cv2
import numpy as np

from fishtrack.kernels.jit import entry
from fishtrack.kernels.records import Floats, Image, Integers, Singles

_CELLS = 16  # each way; each has a landmark if it has an edge
_LEAST_EDGE = 16  # grey levels
_STRONG_EDGE = 80  # grey levels; up to this, a stronger edge has more say
_REACH = 0.05  # of the long side: the largest knock that is followed
_SLIP = 0.8  # of the recent fit; with less, the camera may have moved
_RETRY = 32  # frames between two searches for a view that is lost
_LOST = 0.3  # of the landmarks' strength; with less, this is another view
_TURNS = np.radians(np.linspace(-1.5, 1.5, 21))  # that are tried, where a shift does not fit
_TURN_REACH = 6  # spans by which a turn may correct that shift
_IN_PLACE = np.eye(2, 3)


class Camera:
    """Keeps frames in line with a picture of the tank.

    Args:
        reference: that picture.

    Attributes:
        warp: the 2 x 3 matrix from that picture's pixels to the last frame's.
    """

    def __init__(self, reference: Image) -> None:
        self.warp: Floats = _IN_PLACE
        self._is_knocked = False
        self._reference, self._recent_fit, self._lost_for = reference, 1.0, 0
        self._span = 1 + max(reference.shape) // 1500  # pixels to either side of an edge
        self._use(self._strongest_edges())

    def relying_on(self, samples: Sequence[Image]) -> "Camera":
        """A copy with only the edges that last in these aligned frames, as those of ripples do not."""
        lasting = copy(self)
        if len(self._edges):
            fits = np.quantile([self._fits(sample) for sample in samples], 0.2, axis=0)
            lasting._use(np.column_stack([self._before, self._after, self._regions])[fits > 0.6])
        return lasting

    def aligned(self, frame: Image) -> Image:
        """The frame as it would be with no knock. The strip that has left the view is filled in."""
        if not self._is_knocked:
            return frame
        result, is_shift = self._reference.copy(), not self.warp[0, 1]
        flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if is_shift else cv2.INTER_LINEAR)
        cv2.warpAffine(frame, self.warp, frame.shape[::-1], result, flags, cv2.BORDER_TRANSPARENT)
        return result

    def in_frame(self, dets: Floats) -> Floats:
        """Move boxes from the aligned frame to the real one."""
        if not self._is_knocked:
            return dets
        middles = (dets[:, :2] + dets[:, 2:4]) / 2
        shifts = middles @ self.warp[:, :2].T + self.warp[:, 2] - middles
        corners = np.clip(dets[:, :4] + np.tile(shifts, 2), 0, self._reference.shape[::-1] * 2)
        return np.hstack([corners, dets[:, 4:]])

    def follow(self, aligned: Image) -> bool:
        """Look at an aligned frame in the reference's light. Returns whether `warp` had to change."""
        if not len(self._edges):
            return False
        fit = self._fit(aligned)
        self._lost_for = self._lost_for + 1 if fit < _LOST else 0
        if fit >= _SLIP * self._recent_fit and self._lost_for % _RETRY != _RETRY - 1:
            self._recent_fit += max(fit - self._recent_fit, 0) * (1 if self.is_lost else 0.25)
            return False
        step = self._step(aligned)
        self._recent_fit = self._fit(aligned, step)
        if step is not None:
            warp = self.warp @ np.vstack([step, [0, 0, 1]])
            self._is_knocked = self.distance(warp, _IN_PLACE) >= 1
            self.warp = warp if self._is_knocked else _IN_PLACE
        return step is not None

    @property
    def is_lost(self) -> bool:
        """Whether the last frame that was followed shows some other view."""
        return self._recent_fit < _LOST

    def recognises(self, aligned: Image) -> bool:
        """Whether enough of the landmarks show in a frame, if there are any."""
        return not len(self._edges) or self._fit(aligned) >= _LOST

    def distance(self, warp: Floats, other: Floats) -> float:
        """The most pixels by which two warps differ, at a corner of the frame."""
        height, width = self._reference.shape
        return float(np.abs((warp - other) @ [[0, width, 0, width], [0, 0, height, height], [1] * 4]).max())

    def _strongest_edges(self) -> Integers:
        """For each cell's strongest edge across, and that down: the pixel to either side, and the region."""
        image, span = self._reference, self._span
        width, inner = image.shape[1], np.s_[span:-span]
        across = cv2.absdiff(image[inner, 2 * span :], image[inner, : -2 * span])
        down = cv2.absdiff(image[2 * span :, inner], image[: -2 * span, inner])
        rows, columns = (np.linspace(0, side, min(side, _CELLS) + 1, dtype=int) for side in across.shape)
        found = []
        for row, column in np.ndindex(len(rows) - 1, len(columns) - 1):
            cell = np.s_[rows[row] : rows[row + 1], columns[column] : columns[column + 1]]
            for edges, stride in ((across, span), (down, span * width)):
                _, strength, _, (x, y) = cv2.minMaxLoc(edges[cell])
                if strength >= _LEAST_EDGE:
                    middle = (rows[row] + y + span) * width + columns[column] + x + span
                    found.append((middle - stride, middle + stride, row // 4 * 4 + column // 4))
        return np.array(found, np.int64).reshape(-1, 3)

    def _use(self, landmarks: Integers) -> None:
        landmarks = landmarks if is_widespread(np.unique(landmarks[:, 2])) else landmarks[:0]
        self._before, self._after, self._regions = landmarks.T.copy()
        self._edges = self._reference.take(self._after).astype(np.float32) - self._reference.take(
            self._before
        )
        self._weights = np.minimum(np.abs(self._edges), _STRONG_EDGE)
        self._weights /= self._weights.sum()

    def _fits(self, frame: Image, offsets: Integers | int = 0) -> Floats:
        """How much of each landmark's edge shows in a frame, from 0 to 1, so many pixels further on."""
        before, after = (frame.take(side + offsets, mode="clip") for side in (self._before, self._after))
        return np.asarray(
            np.minimum(np.maximum(np.subtract(after, before, dtype=np.float32) / self._edges, 0), 1)
        )

    def _fit(self, frame: Image, warp: Floats | None = None) -> float:
        return float(self._fits(frame, 0 if warp is None else self._offsets(warp)) @ self._weights)

    def _offsets(self, warp: Floats) -> Integers:
        """By how many pixels, in reading order, a warp moves each landmark."""
        width = self._reference.shape[1]
        y, x = np.divmod(self._before, width)
        right, down = np.round((warp - _IN_PLACE) @ [x, y, np.ones_like(x)]).astype(np.int64)
        return np.asarray(down * width + right)

    def _step(self, frame: Image) -> Floats | None:
        """The warp that puts the landmarks back, if one clearly does."""
        step = self._shift(frame)
        if _LOST / 2 < self._fit(frame, step) < _SLIP:
            step = self._turned(frame, step)
        gains = (self._fits(frame, self._offsets(step)) - self._fits(frame)) * self._weights
        regions = np.flatnonzero(np.bincount(self._regions, gains) > gains.sum() / 32)
        return (
            step if gains.sum() > 0.1 and self._fit(frame, step) > 0.55 and is_widespread(regions) else None
        )

    def _shift(self, frame: Image) -> Floats:
        """The shift by whole pixels at which the landmarks fit best. Of equals, the smallest."""
        reach, width = round(_REACH * max(frame.shape)), frame.shape[1]
        offsets = np.abs(np.arange(-reach, reach + 1, dtype=np.float32))
        votes = -0.02 / reach * np.add.outer(offsets, offsets)
        sides = np.column_stack([*np.divmod(self._before, width), *np.divmod(self._after, width)])
        _add_votes(np.pad(frame, reach, mode="edge"), sides, self._edges, self._weights, votes)
        y, x = divmod(int(votes.argmax()), len(votes))
        return np.array([[1.0, 0, x - reach], [0, 1, y - reach]])

    def _turned(self, frame: Image, shift: Floats) -> Floats:
        """The best turn about the middle of the frame, with a shift near this one."""
        height, width = frame.shape
        near = self._span * np.arange(-_TURN_REACH, _TURN_REACH + 1)
        right, down = (each.ravel() for each in np.meshgrid(near, near))
        best, most = shift, self._fit(frame, shift) + 0.05  # whole pixels keep the frame sharp
        for turn in _TURNS:
            warp = shift + turn * np.array([[0, -1, height / 2], [1, 0, -width / 2]])
            fits = self._fits(frame, (down * width + right)[:, None] + self._offsets(warp)) @ self._weights
            if fits.max() > most:
                warp[:, 2] += right[fits.argmax()], down[fits.argmax()]
                best, most = warp, fits.max()
        return best


@entry
def _add_votes(padded: Image, sides: Integers, edges: Singles, weights: Singles, votes: Singles) -> None:
    """`_fits` for every shift, summed. `sides` has the row and column of each landmark's two pixels."""
    for index, side in enumerate(sides):
        edge, weight = edges[index], weights[index]
        for y in range(len(votes)):
            before, after, row = padded[side[0] + y, side[1] :], padded[side[2] + y, side[3] :], votes[y]
            for x in range(len(row)):
                fit = (np.float32(after[x]) - np.float32(before[x])) / edge
                row[x] += weight * min(max(fit, np.float32(0)), np.float32(1))


def is_widespread(regions: Integers) -> bool:
    """Whether these of the frame's 4 x 4 regions reach right across it, as one large fish does not."""
    rows, columns = np.divmod(regions, 4)
    return len(regions) > 3 and bool(max(np.ptp(rows), np.ptp(columns)) == 3)
