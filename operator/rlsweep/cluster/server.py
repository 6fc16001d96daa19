"""The operator's HTTP endpoints: /healthz and /metrics."""

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from rlsweep.cluster.controller import Controller
from rlsweep.cluster.operator_context import Context


async def serve(context: Context, controller: Controller) -> None:
    async def health(_: web.Request) -> web.Response:
        problem = context.health.problem
        return web.Response(status=500 if problem else 200, text=f"{problem or 'ok'}\n")

    async def metrics(_: web.Request) -> web.Response:
        controller.measure()
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    application = web.Application()
    application.add_routes([web.get("/healthz", health), web.get("/metrics", metrics)])
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, context.settings.address, context.settings.port).start()
