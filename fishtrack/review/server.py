"""The page's server. It answers only this machine, and only at the address that holds its token."""

import logging
import mimetypes
import secrets
import socket
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, jsonify, render_template, request, send_from_directory
from werkzeug.serving import make_server

from fishtrack.batch import SUMMARY
from fishtrack.common.staging import numbered
from fishtrack.errors import FishtrackError, InputError
from fishtrack.report.recording import PAGE
from fishtrack.review.conflict import ConflictError
from fishtrack.review.run_review import RunReview
from fishtrack.review.setup_review import SetupReview
from fishtrack.video.run.files import CORRECTED_VIDEO, CORRECTIONS, RECORD, VIDEO

_HOST = "127.0.0.1"
_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"


class Server:
    """Listens from the start. `serve` answers at `url` until Ctrl-C or `stop`."""

    def __init__(self, review: RunReview | SetupReview, port: int = 0) -> None:
        self._first, self._token = review, secrets.token_urlsafe(24)
        mimetypes.add_type("text/javascript", ".js")  # Windows may call it plain text, which no browser runs
        logging.getLogger("werkzeug").setLevel(logging.ERROR)  # each request's line would show the token
        # Bound here, since Werkzeug ends the process if the port is taken.
        with socket.create_server((_HOST, port)) as listener:
            self._server = make_server(_HOST, port, self._app(), threaded=True, fd=listener.fileno())
            self._port = listener.getsockname()[1]
        self.url = f"http://{_HOST}:{self._port}/{self._token}/"

    @property
    def review(self) -> RunReview | SetupReview:
        return getattr(self._first, "successor", None) or self._first

    @property
    def unreported(self) -> Path | None:
        """The run's folder, if its report lacks the latest edits."""
        review = self.review
        return review.folder if isinstance(review, RunReview) and not review.is_reported else None

    @property
    def stale_batch(self) -> Path | None:
        """The folder of the batch that the run is in, if its tables are older than the latest edit."""
        review = self.review
        if not isinstance(review, RunReview) or not (edits := review.folder / CORRECTIONS).is_file():
            return None
        summaries = (folder / SUMMARY for folder in review.folder.resolve().parents)
        summary = next(filter(Path.is_file, summaries), None)
        return summary.parent if summary and summary.stat().st_mtime < edits.stat().st_mtime else None

    def serve(self) -> None:
        try:
            self._server.serve_forever()
        finally:
            self._first.close()

    def stop(self) -> None:
        """From another thread."""
        self._server.shutdown()

    def _guard(self) -> None:
        """`Host` keeps out a site whose name leads here, and `Origin` one that calls from another tab."""
        host, token = request.headers.get("Host"), request.path.split("/")[1]
        is_local = host in (f"{_HOST}:{self._port}", f"localhost:{self._port}")
        is_own = request.headers.get("Origin", f"http://{host}") == f"http://{host}"
        if not (is_local and is_own and secrets.compare_digest(token.encode(), self._token.encode())):
            abort(403, "Open the address that fishtrack review printed. It is new at each start.")

    def _state(self) -> Response:
        review = self.review
        return jsonify(review.state() | {"page": review.PAGE})

    def _app(self) -> Flask:
        root = f"/{self._token}"
        app = Flask(__name__, static_url_path=f"{root}/static")
        app.json.sort_keys = False  # type: ignore[attr-defined]  # the order of the arenas decides their ids
        app.before_request(self._guard)
        app.add_url_rule(f"{root}/state", "state", self._state)

        @app.after_request
        def protect(response: Response) -> Response:
            response.headers.update({"Referrer-Policy": "same-origin", "Cache-Control": "no-store"})
            if request.endpoint != "result":  # the report has a policy of its own
                response.headers["Content-Security-Policy"] = _POLICY
            return response

        @app.errorhandler(FishtrackError)
        @app.errorhandler(OSError)
        def explain(error: Exception) -> tuple[Response, int]:
            return jsonify(error=str(error)), 409 if isinstance(error, ConflictError) else 400

        @app.get(f"{root}/")
        def page() -> str:
            return render_template(self.review.PAGE)

        @app.get(f"{root}/frames/<int:place>")
        def frame(place: int) -> Response:
            return Response(self.review.jpeg(place), mimetype="image/jpeg")

        @app.get(f"{root}/boxes/<int:start>/<int:stop>")
        def boxes(start: int, stop: int) -> Response:
            return jsonify(self.review.boxes(start, stop))

        @app.post(f"{root}/<any(edit, undo, report, save, track):action>")
        def act(action: str) -> Response:
            sent: Any = request.get_json()
            if not (isinstance(sent, dict) and isinstance(sent.get("given", {}), dict)):
                raise InputError("a change must be a table")
            if action not in (review := self.review).ACTIONS:
                raise ConflictError("Not saved: the run has finished.")
            review.act(action, sent.get("version", ""), sent.get("given", {}))
            return self._state()

        @app.get(f"{root}/results/<name>")
        def result(name: str) -> Response:
            if not isinstance(review := self.review, RunReview) or name not in (PAGE, VIDEO, CORRECTED_VIDEO):
                abort(404)
            return send_from_directory(review.folder.absolute(), name)

        return app


def open_review(
    source: str | Path,
    *,
    setup: Path | None = None,
    output: Path | None = None,
    model: str | None = None,
    fps: float | None = None,
    port: int = 0,
) -> Server:
    """The server of `fishtrack review`, for a folder of results or for a recording.

    Args:
        setup: a recording's setup file, which need not exist yet. By default, NAME.toml in this folder.
        output: the folder for its run. By default, a new one called NAME-results.
        model, fps: as for `fishtrack track`.
        port: by default, any that is free.
    """
    path = Path(source).expanduser()
    if (path / RECORD).exists():
        if (setup, output, model, fps) != (None,) * 4:
            raise InputError(f"{path} is tracked already, so it takes no option but --port")
        return Server(RunReview(path), port)
    if (path / SUMMARY).is_file():
        example = min((record.parent for record in path.rglob(RECORD)), default=path / "NAME")
        raise InputError(f"{path} holds a batch: review one of its recordings, such as {example}")
    name = path.absolute().stem
    output = output or next(place for place in numbered(Path(f"{name}-results")) if not place.exists())
    file = setup or Path(f"{name}.toml")
    return Server(SetupReview(path, file.expanduser(), output.expanduser(), model, fps), port)
