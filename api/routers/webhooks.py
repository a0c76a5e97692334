from typing import Annotated

from fastapi import Depends, Response

from api.access import Project, to_administer
from api.dependencies import Limit, Page, PageCursor, TheService, page_of
from api.routing import resource_router
from evaluation.automation.webhooks import Delivery, IssuedWebhook, NewWebhook, Webhook, register, webhook_of
from storage import webhooks

router = resource_router("webhooks", to_administer)


@router.post("/webhooks", status_code=201)
async def create_webhook(new: NewWebhook, project: Project, service: TheService, response: Response) -> IssuedWebhook:
    webhook = await service.database.write(register, service.config, project, new)
    response.headers["Location"] = f"/webhooks/{webhook.id}"
    return webhook


@router.get("/webhooks")
async def list_webhooks(project: Project, service: TheService) -> Page[Webhook]:
    return Page(items=list(map(Webhook.model_validate, await service.database.read(webhooks.of_project, project))))


@router.get("/webhooks/{webhook_id}")
async def get_webhook(webhook_id: str, project: Project, service: TheService) -> Webhook:
    return await service.database.read(webhook_of, project, webhook_id)


TheWebhook = Annotated[Webhook, Depends(get_webhook)]


@router.delete("/webhooks/{webhook_id}", status_code=204)
async def delete_webhook(webhook: TheWebhook, service: TheService) -> None:
    """Its log and its pending deliveries go with it."""
    await service.database.write(webhooks.delete, webhook.id)


@router.get("/webhooks/{webhook_id}/deliveries")
async def list_deliveries(
    webhook: TheWebhook, service: TheService, limit: Limit = 50, cursor: PageCursor = None
) -> Page[Delivery]:
    """Newest first, each with its attempts."""
    rows = await service.database.read(webhooks.deliveries, webhook.id, int(cursor) if cursor else None, limit + 1)
    return page_of(rows, limit, Delivery.model_validate, lambda row: row.number)
