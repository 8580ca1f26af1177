"""The routes for those who run the server: liveness, readiness and metrics."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from configsvc.server.http.dependencies import BEARER, VisitFor, WorkerFor
from configsvc.server.http.replies import unavailable

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz")
async def readyz(worker: WorkerFor) -> dict[str, str]:
    """The database answers too. Vault is not asked, since contexts that do without it can still be served."""
    await worker.freshness.pulse(worker.site.project)
    if worker.freshness.is_closing:
        raise unavailable("stopping", "The server is stopping.", "Use another replica.")
    return {"status": "ready"}


@router.get(
    "/metrics", dependencies=[BEARER], response_class=Response, responses={200: {"content": {"text/plain": {}}}}
)
async def metrics(worker: WorkerFor, visit: VisitFor, project: str = "") -> Response:
    """For Prometheus. Any token of `project` will do, which by default is the server's CTX_PROJECT."""
    await worker.gate.admit(visit, project or worker.site.project)
    worker.publish_metrics()
    return Response(worker.metrics.text(), media_type=CONTENT_TYPE_LATEST)
