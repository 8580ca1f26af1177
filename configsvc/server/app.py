"""Build one worker's ASGI application: FastAPI with all its routes, wrapped in the middleware."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from configsvc.model.problems import Refusal
from configsvc.server.api import routes as api
from configsvc.server.fetch import routes as fetch
from configsvc.server.fetch import spring
from configsvc.server.http import health_and_metrics, replies
from configsvc.server.http.middleware import Middleware
from configsvc.server.http.openapi import describe_errors
from configsvc.server.settings import WorkerConfig
from configsvc.server.web import routes as web
from configsvc.server.web.rendering import error_page
from configsvc.server.web.repeated_forms import AnswerRepeats
from configsvc.server.web.sessions import SignInFirst, to_sign_in
from configsvc.server.worker import Worker

_ROUTING_ERRORS = {
    404: ("unknown-route", "There is no such route."),
    405: ("bad-method", "This route does not accept this method."),
}


def create_app(config: WorkerConfig) -> Middleware:
    worker = Worker(config)
    # The documentation pages would load scripts from another site, and a redirect would forward a token.
    app = FastAPI(
        title="configsvc",
        version=version("configsvc"),
        lifespan=worker.running,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.worker = worker
    for router in (fetch.router, spring.router, api.router, health_and_metrics.router, web.router):
        app.include_router(router)
    for kind in (Refusal, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _handle_error)
    app.add_exception_handler(SignInFirst, to_sign_in)
    app.add_middleware(AnswerRepeats)
    describe_errors(app)
    return Middleware(worker, app)


async def _handle_error(request: Request, failure: Exception) -> Response:
    """Render an exception as an error page or a problem document."""
    headers: dict[str, str] = {}
    if isinstance(failure, Refusal):
        refusal = Refusal(*failure.problems)
    elif isinstance(failure, RequestValidationError):
        refusal = replies.malformed(failure.errors())
    else:
        assert isinstance(failure, HTTPException)
        code, message = _ROUTING_ERRORS.get(failure.status_code, ("bad-request", "The request cannot be read."))
        refusal, headers = replies.bad_request(message, code=code), dict(failure.headers or {})
    request.scope["request_context"].refusal = refusal
    is_page = request.scope["path"].startswith("/ui/")
    response = error_page(request, refusal) if is_page else replies.refused(refusal).response()
    response.headers.update(headers)
    return response
