"""A time as a page gives it: in UTC, and marked so that times.js can put it into the reader's own zone."""

from datetime import datetime

from markupsafe import Markup

ZONE = Markup('<span class="zone">UTC</span>')


def moment(when: datetime) -> Markup:
    return Markup('<time datetime="{0}">{1.day} {1:%b %Y, %H:%M} UTC</time>').format(when.isoformat(), when)


def axis_moment(when: datetime) -> Markup:
    """A chart's axis is SVG, which has no element for a time, and leaves the zone to its title."""
    return Markup('<tspan data-time="{0}">{1.day} {1:%b, %H:%M}</tspan>').format(when.isoformat(), when)
