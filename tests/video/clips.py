"""Small real recordings of two bright boxes, and a detector for them."""

from fractions import Fraction

import av
import cv2
import numpy as np


def true_boxes(index):
    return [[4 + index, 10, 34 + index, 30], [120 - index, 60, 150 - index, 80]]


def picture(index, size=(160, 96), colour=(230, 230, 230)):
    image = np.full((size[1], size[0], 3), 40, np.uint8)
    for x1, y1, x2, y2 in true_boxes(index):
        image[y1:y2, x1:x2] = colour
    return image


def find_bright(frame):
    grey = frame if frame.ndim == 2 else frame.max(axis=2)
    _, _, stats, _ = cv2.connectedComponentsWithStats((grey > 130).astype(np.uint8))
    return [[x, y, x + width, y + height, 0.9] for x, y, width, height, area in stats[1:] if area > 20]


def encode(
    path, images=None, *, times=None, codec="libx264", layout="yuv420p", turn=None, options=None, aspect=None
):
    """Write a video at 25 fps, or with these times. By default it has 40 frames."""
    images = [picture(index) for index in range(40)] if images is None else images
    muxing = {"movflags": "+faststart"} if path.suffix in (".mp4", ".mov") else {}
    with av.open(str(path), "w", options=muxing) as container:
        stream = container.add_stream(codec, 25, options or {})
        stream.cctx.height, stream.cctx.width = images[0].shape[:2]
        stream.cctx.pix_fmt = layout
        tick = stream.cctx.time_base = Fraction(1, 25 if times is None else 1000)
        if aspect:
            stream.cctx.sample_aspect_ratio = aspect
        if turn:
            stream.set_display_rotation(*turn[:1], hflip=turn[1])
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, "bgr24" if image.ndim == 3 else layout)
            frame.pts, frame.time_base = index if times is None else round(times[index] * 1000), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def noisy(count):
    """Pictures that each take about as many bytes, so that a share of the file is a share of the frames."""
    rng = np.random.default_rng(0)
    return [np.maximum(picture(index), rng.integers(0, 90, (96, 160, 1), np.uint8)) for index in range(count)]
