"""The Flask application: its routes, and the guards that all of them share."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import urlencode

from flask import Flask, Response, abort, g, render_template, request
from werkzeug.exceptions import HTTPException, SecurityError

from dbnd_like.errors import DbndError, UsageError
from dbnd_like.history.reader import History
from dbnd_like.redaction import printable
from dbnd_like.reports import colours
from dbnd_like.reports.numbers import apart, number
from dbnd_like.reports.statuses import BY_URGENCY, LOOKS, tally
from dbnd_like.reports.text import clock, counted, duration, timestamp
from dbnd_like.store.preview import columns_left_out
from dbnd_like.web import downloads, metrics, runs, scenarios, trials
from dbnd_like.web.origin import origin_of

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def create_app(store: str | None = None) -> Flask:
    origin = origin_of(store)
    app = Flask(__name__)
    # Any other name may be a foreign site's, which has been pointed at this machine to read these pages.
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(duration=duration, moment=_moment, number=number, apart=apart, tally=tally)
    app.jinja_env.filters.update(stretches=colours.stretches, uncoloured=colours.uncoloured)
    app.jinja_env.globals.update(here=_here, words={status: LOOKS[status].word for status in BY_URGENCY})
    app.jinja_env.globals.update(project_name=origin.name, columns_left_out=columns_left_out, counted=counted)

    @app.before_request
    def open_history() -> None:
        g.history = History(origin.store)  # anew each time, since the store may have been deleted and made again

    @app.teardown_request
    def close_history(error: BaseException | None) -> None:
        if "history" in g:
            g.history.close()

    @app.after_request
    def guard(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.get("/")
    def run_list() -> Response:
        listing = runs.listing(g.history, _text("name"), _text("status"), _page_number(), _text("newest"))
        return _page("runs.html", listing)

    @app.get("/runs/<reference>")
    def run(reference: str) -> Response:
        choice = runs.Choice(
            request.args.get("call", type=int), request.args.get("item"), _text("status"), "all" in request.args
        )
        return _page("run.html", runs.one_run(g.history, reference, choice, _page_number()))

    @app.get("/runs/<reference>/<any(artifact, output):kind>")
    def download(reference: str, kind: str) -> Response:
        choice = runs.Choice(request.args.get("call", type=int), request.args.get("item"))
        job = runs.chosen_job(g.history.run(reference), choice)
        return downloads.download(g.history, job, kind, request.args.get("number", 0, type=int)) or abort(404)

    @app.get("/trials")
    def trial_list() -> Response:
        view = trials.View(_text("name"), _text("sort"), "descending" in request.args, _text("x"), _text("y"))
        return _page("trials.html", trials.listing(g.history, view, _page_number()))

    @app.get("/compare")
    def comparison() -> Response:
        return _page("compare.html", trials.compared(g.history, _text("before"), _text("after")))

    @app.get("/metrics")
    def metric_charts() -> Response:
        return _page("metrics.html", metrics.charts(g.history, _text("name"), _page_number()))

    @app.get("/scenarios")
    def scenario_table() -> Response:
        return _page("scenarios.html", scenarios.compared(origin.project, _text("config"), request.args.getlist("id")))

    @app.errorhandler(SecurityError)
    def refuse(error: SecurityError) -> Response:
        return Response("dbnd ui answers only as 127.0.0.1 or localhost.\n", 400, mimetype="text/plain")

    @app.errorhandler(HTTPException)
    def explain_request(error: HTTPException) -> Response:
        return _page("error.html", {"heading": error.name, "message": error.description}, error.code or 500)

    @app.errorhandler(DbndError)
    def explain(error: DbndError) -> Response:
        heading, code = ("Not Found", 404) if isinstance(error, UsageError) else ("This cannot be read", 500)
        return _page("error.html", {"heading": heading, "message": str(error)}, code)

    return app


def _page(template: str, context: Mapping[str, object], code: int = 200) -> Response:
    text = printable(render_template(template, **context).replace("\r\n", "\n"))
    return Response(text.encode(errors="backslashreplace"), code, mimetype="text/html")


def _text(name: str) -> str | None:
    return request.args.get(name) or None


def _page_number() -> int:
    return min(max(request.args.get("page", 1, type=int), 1), 10**9)


def _here(**changes: object) -> str:
    """The address of this page, with some arguments changed."""
    arguments = {**request.args.to_dict(), **changes}
    return f"?{urlencode({name: value for name, value in arguments.items() if value is not None})}"


def _moment(seconds: float) -> str:
    return clock(timestamp(seconds))
