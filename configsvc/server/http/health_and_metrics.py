"""The routes for operators: /healthz, /readyz and /metrics."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from configsvc.server.http.dependencies import BEARER, RequestContextFor, WorkerFor
from configsvc.server.http.replies import unavailable
from configsvc.server.metrics import token_metrics

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """Report that the process is running."""
    return {"status": "ok"}


@router.get("/readyz")
async def readyz(worker: WorkerFor) -> dict[str, str]:
    """Report that the database answers. Vault is not checked, since contexts without secrets can still be served."""
    await worker.state_tracker.read_row(worker.config.project)
    if worker.watchers.is_closing:
        raise unavailable("stopping", "The server is stopping.", "Use another replica.")
    return {"status": "ready"}


@router.get(
    "/metrics", dependencies=[BEARER], response_class=Response, responses={200: {"content": {"text/plain": {}}}}
)
async def metrics(worker: WorkerFor, request_context: RequestContextFor, project: str = "") -> Response:
    """Return metrics for Prometheus. Any token of `project` is accepted. The default is the server's CTX_PROJECT."""
    state, _ = await worker.authenticator.authenticate(request_context, project or worker.config.project)
    worker.publish_metrics()
    text = worker.metrics.text() + token_metrics(state.access.tokens.values())
    return Response(text, media_type=CONTENT_TYPE_LATEST)
