from typing import Annotated

from fastapi import APIRouter, Depends, Response

from api.access import Project
from api.dependencies import Limit, Page, PageCursor, TheService, page_of
from evaluation.errors import NotFound
from evaluation.runs.webhooks import Delivery, IssuedWebhook, NewWebhook, Webhook, new_webhook
from storage import webhooks

router = APIRouter(tags=["webhooks"])


@router.post("/webhooks", status_code=201)
async def create_webhook(new: NewWebhook, project: Project, service: TheService, response: Response) -> IssuedWebhook:
    service.config.check_allowed(new.url)
    row = new_webhook(project, new)
    await service.database.write(webhooks.add, row)
    response.headers["Location"] = f"/webhooks/{row.id}"
    return IssuedWebhook.model_validate(row)


@router.get("/webhooks")
async def list_webhooks(project: Project, service: TheService) -> Page[Webhook]:
    return Page(
        items=[Webhook.model_validate(row) for row in await service.database.read(webhooks.of_project, project)]
    )


@router.get("/webhooks/{webhook_id}")
async def get_webhook(webhook_id: str, project: Project, service: TheService) -> Webhook:
    for webhook in (await list_webhooks(project, service)).items:
        if webhook.id == webhook_id:
            return webhook
    raise NotFound(f"There is no webhook {webhook_id!r}. GET /webhooks lists them.")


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
