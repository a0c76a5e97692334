"""Fitting our default output cap into a server's context."""

from dataclasses import replace

from evaluation.runs.execution.active_run import ActiveRun
from providers.errors import CallFailed
from providers.messages import Reply, Request, Stop

# Less than this leaves no room for an answer, and it is the prompt that is too long.
_SMALLEST_CAP = 128


class OutputCaps:
    """Halves a default cap until the server takes it. Such a refusal is free, and servers word their limit many ways.

    A reply that ends by itself is the one that the planned cap would have given, so it keeps the planned cache key.
    """

    def __init__(self, run: ActiveRun) -> None:
        self._run = run
        self._provider = run.target.provider
        # A batch could not follow a lowered cap, so its trial call must show that the planned one is taken.
        self._is_fixed = run.target.request.generation.max_tokens is not None or run.target.request.batch
        # By setting, the first cap that was taken. One large image later on lowers it for that call alone.
        self._taken: dict[str, int] = {}

    async def send(self, setting: str, request: Request) -> tuple[Reply, bool]:
        """The reply, and whether it may be cached: one that a lowered cap cut short must not outlive that server."""
        planned = request.parameters.max_tokens
        if self._is_fixed or planned is None:
            return await self._provider.send(request), True
        cap = self._taken.get(setting, planned)
        while True:
            if cap != planned:
                request = replace(request, parameters=replace(request.parameters, max_tokens=cap))
            try:
                reply = await self._provider.send(request)
                break
            except CallFailed as failed:
                cap //= 2
                if not failed.too_long or cap < _SMALLEST_CAP:
                    raise
        self._taken.setdefault(setting, cap)
        if cap == planned:
            return reply, True
        warning = (
            f"The server had no room for the default output cap of {planned} tokens, so calls were sent with a cap of "
            f"{cap}. If replies are truncated, give the server a longer context."
        )
        if warning not in (warnings := self._run.target.manifest.warnings):
            warnings.append(warning)
            await self._run.save_manifest()
        return reply, reply.stop is not Stop.TRUNCATED
