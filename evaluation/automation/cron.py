"""When a cron expression falls, in a time zone."""

from collections.abc import Iterator
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError


def times_after(cron: str, timezone: str, moment: datetime) -> Iterator[datetime]:
    """In UTC. As in Debian's cron, a fixed time that a clock change skips or repeats falls once."""
    for local in CronSim(cron, moment.astimezone(ZoneInfo(timezone))):
        # From within the repeated hour, the next local time may be one that has already passed.
        if (time := local.astimezone(UTC)) > moment:
            yield time


def checked_cron(cron: str) -> str:
    if len(cron.split()) != 5:
        raise ValueError("write five fields (minute, hour, day, month, weekday), such as '0 3 1 * *'")
    try:
        next(times_after(cron, "UTC", datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"this is no time that ever comes ({str(error) or 'no such date'})") from None
    return cron


def checked_timezone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError("name a zone of the IANA database, such as Europe/Madrid")
    return name
