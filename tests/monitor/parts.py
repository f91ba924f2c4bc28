"""Real parts on loopback: cameras, a receiver of alerts, and a detector that reads states from colours."""

import json
import socket
import subprocess
import threading
import time
from contextlib import suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import av
import cv2
import numpy as np

PASSWORD, TOKEN = "hunter2pass", "t0kenvalue"
FPS = 20


def wait_until(condition, seconds=180):
    """The limit only ends a test that has failed. It allows for compiling on a busy machine."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def scene(index, *, dead=0, healthy=2, size=(320, 192)):
    """Green fish swim in circles, and red ones lie along the right side."""
    image = np.full((192, 320, 3), (110, 80, 60), np.uint8)
    for fish in range(healthy):
        x, y = round(50 + 90 * fish + 25 * np.cos(index / 8)), round(90 + 45 * np.sin(index / 8))
        image[y : y + 14, x : x + 28] = (0, 230, 0)
    for fish in range(dead):
        image[30 + 120 * fish : 44 + 120 * fish, 270:298] = (0, 0, 230)
    return cv2.resize(image, size)


class Colours:
    """It also loads as a plug-in."""

    classes = ("healthy", "dead")

    def __init__(self, argument=None, **options):
        pass

    def __call__(self, image):
        rows = []
        for class_id, channel in enumerate((1, 2)):
            stats = cv2.connectedComponentsWithStats((image[..., channel] > 170).astype(np.uint8))[2]
            rows += [[x, y, x + w, y + h, 0.9, class_id] for x, y, w, h, area in stats[1:] if area > 40]
        return rows


def broadcast(target, kind, picture, is_on, options=None):
    """Encode `picture(index)` in real time, as a camera would."""
    with suppress(av.FFmpegError, OSError), av.open(target, "w", kind, options) as output:
        codec = ("mjpeg", "yuvj420p") if kind == "mpjpeg" else ("libx264", "yuv420p")
        at_once = {} if kind == "mpjpeg" else {"tune": "zerolatency", "preset": "ultrafast", "g": "10"}
        stream = output.add_stream(codec[0], FPS, at_once)
        (stream.cctx.height, stream.cctx.width), stream.cctx.pix_fmt = picture(0).shape[:2], codec[1]
        started = time.monotonic()
        for index in count():
            if not is_on():
                return
            frame = av.VideoFrame.from_ndarray(picture(index), "bgr24")
            frame.pts, frame.time_base = index, Fraction(1, FPS)
            output.mux(stream.encode(frame))
            time.sleep(max(started + index / FPS - time.monotonic(), 0))


class Server:
    """An HTTP server that can be stopped, and started again on the same port."""

    def __init__(self):
        self.port, self._server = 0, None
        self.start()

    def start(self):
        respond = self.respond

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                with suppress(OSError):
                    respond(self)

            do_POST = do_GET

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()


class HttpCamera(Server):
    """H.264 in MPEG-TS, or with "mpjpeg", Motion JPEG. While `is_stalled`, it is connected but silent."""

    def __init__(self, picture=scene, kind="mpegts"):
        self.picture, self.kind, self.is_stalled, self.connections = picture, kind, False, 0
        super().__init__()
        self.url = f"http://viewer:{PASSWORD}@127.0.0.1:{self.port}/live?token={TOKEN}"

    def respond(self, request):
        server, self.connections = self._server, self.connections + 1

        def is_on():
            wait_until(lambda: not self.is_stalled or self._server is not server)
            return self._server is server

        request.send_response(200)
        request.end_headers()
        broadcast(request.wfile, self.kind, lambda index: self.picture(index), is_on, {"flush_packets": "1"})


class RtspCamera:
    """MediaMTX, which asks for the password."""

    def __init__(self, program, folder, picture=scene):
        self.picture, self._program, self._folder, self._port = picture, program, folder, free_port()
        self.url = f"rtsp://viewer:{PASSWORD}@127.0.0.1:{self._port}/live"
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "rtspAddress": f"127.0.0.1:{self._port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {
                    "user": "viewer",
                    "pass": PASSWORD,
                    "permissions": [{"action": "read"}, {"action": "publish"}],
                }
            ],
            "paths": {"live": {}},
        }
        (folder / "mediamtx.yml").write_text(json.dumps(settings))
        self.start()

    def start(self):
        self._process = subprocess.Popen([self._program], cwd=self._folder, stdout=subprocess.DEVNULL)
        self._publisher = threading.Thread(target=self._publish, daemon=True)
        self._publisher.start()

    def stop(self):
        self._process.kill()
        self._process.wait()
        self._publisher.join()

    def _publish(self):
        while self._is_on():
            broadcast(
                self.url, "rtsp", lambda index: self.picture(index), self._is_on, {"rtsp_transport": "tcp"}
            )
            time.sleep(0.1)

    def _is_on(self):
        return self._process.returncode is None


class Receiver(Server):
    """Takes Apprise's JSON, and heartbeats. `refuses(message)` makes it fail, and quote the address."""

    def __init__(self):
        self.messages, self.refused, self.beats, self.refuses = [], 0, 0, lambda message: False
        super().__init__()
        self.url = f"json://keeper:{PASSWORD}@127.0.0.1:{self.port}/{TOKEN}"
        self.heartbeat = f"http://127.0.0.1:{self.port}/{TOKEN}"

    @property
    def titles(self):
        return [message["title"] for message in self.messages]

    def respond(self, request):
        message = json.loads(request.rfile.read(int(request.headers["Content-Length"] or 0)) or "{}")
        if is_refused := self.refuses(message):
            self.refused += 1
        elif message:
            self.messages.append(message)
        else:
            self.beats += 1
        request.send_response(503 if is_refused else 200)
        request.end_headers()
        request.wfile.write(request.path.encode())
