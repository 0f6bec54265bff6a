"""What the routes of both pages start from."""

from typing import Any

from flask import Flask, Response, request
from werkzeug.exceptions import BadRequest

from colorseg.errors import ColorsegError
from colorseg.io.text import one_line

Json = dict[str, Any]


def new_app(page: str) -> Flask:
    """It serves that file of static/, and tells the page the cause of a refusal."""
    app = Flask(__name__)

    @app.errorhandler(ColorsegError)
    def refuse(error: ColorsegError) -> tuple[Json, int]:
        return {"error": one_line(str(error))}, 422

    @app.get("/")
    def index() -> Response:
        return app.send_static_file(page)

    return app


def field(name: str, kind: Any) -> Any:
    """Of the request's JSON."""
    body = request.get_json()
    if not isinstance(body, dict) or not isinstance(body.get(name), kind):
        raise BadRequest(f"{name} is missing, or of another type")
    return body.get(name)
