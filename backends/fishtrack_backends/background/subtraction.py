"""Find the fish in each frame, given a scene: subtract it, score the blobs, and follow the bodies in them."""

import numpy as np

from fishtrack.kernels.records import Floats, Image, Records
from fishtrack_backends.background.blobs import adapt, find_blobs, run_buffer
from fishtrack_backends.background.bodies import BODY
from fishtrack_backends.background.colour import channel_of
from fishtrack_backends.background.counting import count_fish
from fishtrack_backends.background.glimpses import with_glimpses
from fishtrack_backends.background.light import relit
from fishtrack_backends.background.matching import match
from fishtrack_backends.background.mirrors import erase_images, mark_images
from fishtrack_backends.background.scene import Scene, smoothed
from fishtrack_backends.background.scoring import SURE, fish_area, scored
from fishtrack_backends.background.splitting import fit
from fishtrack_backends.background.usual_number import UsualNumber
from fishtrack_backends.background.views import is_unlike, thumbnail

_SMALLEST_PART = 0.04  # of a typical fish's area; a smaller patch is noise
_MOST_CHANGE = 0.4  # share of the frame; if more differs, the view has changed and it is not fish
_SPLASH = 0.01  # share of the frame; if so much more than usual differs, and is no fish, it is not calm
_EDGES = ("x1", "y1", "x2", "y2")
_FINEST = 20  # tiles each way in which the light is measured. They must be longer than a fish
_CHECK_EVERY = 16  # frames between two checks of a view that seems unchanged


class Subtractor:
    """Holds what carries over from one frame to the next. `count` is the number of fish, or 0 if unknown."""

    def __init__(self, shape: tuple[int, ...], count: int) -> None:
        self._count, self._runs = count, run_buffer(shape)
        self._bodies: Records = np.empty(0, BODY)
        self._dets: Floats = np.empty((0, 6))
        self._age = 0
        self._usual = UsualNumber()
        self._changed = 0.0  # the share of the last frame that differed, or -1 if that was another view

    def detect(self, image: Image, scene: Scene) -> Floats | None:
        """The fish in a frame, or None if it does not show this scene."""
        if (subtracted := self.subtract(image, scene)) is None:
            return None
        (evened, blobs), species = subtracted, scene.species
        is_calm = self._is_calm(scene, blobs, self._changed)
        if len(scene.mirrors):
            # The last frame's boxes too, since a fish may be harder to see than its image.
            boxes = np.vstack([np.column_stack([blobs[edge] for edge in _EDGES]), self._dets[:, :4]])
            erase_images(evened := evened.copy(), scene.background.image, boxes, scene.mirrors, species)
        if len(scene.mirrors) or not is_calm:
            # A fish is told from the ripples that it touches by being the more marked.
            blobs, _ = self._blobs(evened, scene, strict=not is_calm)
        bodies, groups, missing = match(self._bodies, blobs, self._runs, species)
        is_settled = self._usual.settle(is_calm)
        count_fish(bodies, groups, blobs, species, self._count, self._usual.fish, is_settled)
        bodies, dets = fit(bodies, groups, blobs, self._runs, species)
        if len(missing) and not 0 < self._count <= np.count_nonzero(bodies["mirrored"] == 0):
            bodies, dets = with_glimpses(bodies, dets, missing, evened, scene.background, species, self._runs)
        self._age, self._bodies, self._dets = self._age + 1, bodies, dets.copy()
        adapt(scene.background.image, scene.light, evened, self._age, dets)
        if mark_images(bodies, scene.mirrors, species.length):
            dets = dets[bodies["mirrored"] == 0]
        self._usual.note(len(dets), groups["fish"].max(initial=0) <= 1)
        return scene.camera.in_frame(dets)

    def subtract(self, image: Image, scene: Scene) -> tuple[Image, Records] | None:
        """The frame in the scene's place and light, and its blobs that may be fish. None for another view."""
        plane, camera = smoothed(channel_of(image, scene.channel), scene.blur), scene.camera
        evened = relit(camera.aligned(plane), scene.light, self._dets)
        blobs, changed = self._blobs(evened, scene)
        is_lost = False
        # A knock or another view shows at once, in how much differs. A drift has to be looked for.
        if not 0.8 * self._changed <= changed <= 1.1 * self._changed or self._age % _CHECK_EVERY == 0:
            if camera.follow(evened):
                evened = relit(camera.aligned(plane), scene.light, self._dets)
                blobs, changed = self._blobs(evened, scene)
            # Glare or a night mode can leave the view in place, but wash out the fish.
            has_fish = (blobs["score"] > SURE).any()
            is_lost = camera.is_lost or (not has_fish and is_unlike(thumbnail(plane), thumbnail(scene.light)))
        tiles = min(int(min(evened.shape) / scene.species.length), _FINEST)
        if not is_lost and 2 * tiles >= _FINEST and not self._is_calm(scene, blobs, changed):
            evened, blobs, changed = self._without_shadow(evened, scene, tiles, changed)
        if is_lost or changed > _MOST_CHANGE:
            self._changed = -1.0
            return None
        self._changed = changed
        return evened, blobs

    def _is_calm(self, scene: Scene, blobs: Records, changed: float) -> bool:
        pixels, species = scene.light.size, scene.species
        allowed = max(2 * scene.clutter + _SPLASH * pixels, (2 + len(self._bodies)) * species.area)
        excess = changed * pixels - allowed
        return not scene.is_fit or excess < 0 or excess < fish_area(blobs, species)

    def _without_shadow(
        self, evened: Image, scene: Scene, tiles: int, changed: float
    ) -> tuple[Image, Records, float]:
        """The frame, its blobs and its change: evened on a finer grid, if most change was a shadow."""
        finer = relit(evened, scene.light, self._dets, tiles)
        blobs, left = self._blobs(finer, scene)
        if left < changed / 4:
            return finer, blobs, left
        return evened, *self._blobs(evened, scene)  # again, since the blobs' runs were overwritten

    def _blobs(self, evened: Image, scene: Scene, *, strict: bool = False) -> tuple[Records, float]:
        species, least = scene.species, _SMALLEST_PART * scene.species.area
        blobs, changed = find_blobs(evened, scene.background, least, species.build, self._runs, strict)
        return scored(blobs, species, strict), changed
