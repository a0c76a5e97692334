from typing import Annotated

from fastapi import Depends, Response

from api.access import Project, to_administer
from api.dependencies import Limit, Page, PageCursor, TheService, page_of
from api.routing import resource_router
from evaluation.automation.webhooks import Delivery, IssuedWebhook, NewWebhook, Webhook

router = resource_router("webhooks", to_administer)


@router.post("/webhooks", status_code=201)
async def create_webhook(new: NewWebhook, project: Project, service: TheService, response: Response) -> IssuedWebhook:
    webhook = await service.webhooks.create(project, new)
    response.headers["Location"] = f"/webhooks/{webhook.id}"
    return webhook


@router.get("/webhooks")
async def list_webhooks(project: Project, service: TheService) -> Page[Webhook]:
    return Page(items=await service.webhooks.of_project(project))


@router.get("/webhooks/{webhook_id}")
async def get_webhook(webhook_id: str, project: Project, service: TheService) -> Webhook:
    return await service.webhooks.find(project, webhook_id)


TheWebhook = Annotated[Webhook, Depends(get_webhook)]


@router.delete("/webhooks/{webhook_id}", status_code=204)
async def delete_webhook(webhook: TheWebhook, service: TheService) -> None:
    """Its log and its pending deliveries go with it."""
    await service.webhooks.delete(webhook)


@router.get("/webhooks/{webhook_id}/deliveries")
async def list_deliveries(
    webhook: TheWebhook, service: TheService, limit: Limit = 50, cursor: PageCursor = None
) -> Page[Delivery]:
    """Newest first, each with its attempts."""
    rows = await service.webhooks.deliveries(webhook, int(cursor) if cursor else None, limit + 1)
    return page_of(rows, limit, Delivery.model_validate, lambda row: row.number)
