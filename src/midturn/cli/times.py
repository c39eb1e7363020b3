"""Times as a person types them."""

import re
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from midturn.base.errors import InvalidInputError

TIME_HELP = "The next HH:MM, or an ISO time; in the desk's zone unless it has an offset."


def moment(text: str, zone: str | None, now: datetime | None = None) -> datetime:
    """The time that `text` names, in `zone` (or this machine's) unless it has an offset."""
    typed, place = text.strip().upper(), ZoneInfo(zone) if zone else None
    try:
        if re.fullmatch(r"\d?\d(:\d\d){1,2}", typed):
            here = (now or datetime.now(UTC)).astimezone(place)
            wall = datetime.combine(here, time.fromisoformat(re.sub(r"^(?=\d:)", "0", typed)))
            wall += timedelta(days=wall.time() <= here.time())
        else:
            wall = datetime.fromisoformat(typed)
        if wall.tzinfo:
            return wall.astimezone(UTC)
        first, second = (wall.replace(tzinfo=place, fold=n).astimezone(UTC) for n in (0, 1))
    except (ValueError, OverflowError):
        raise InvalidInputError(
            f"{text!r} is not a time, such as 15:30 or 2027-03-01T15:30."
        ) from None
    if first != second:
        raise InvalidInputError(
            f"The clocks skip or repeat {wall:%Y-%m-%d %H:%M}. Give an ISO time with an offset."
        )
    return first
