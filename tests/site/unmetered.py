"""A provider with no `rate` for each of the stand-ins, and a feed for each of its resources."""

from pulling import Feed
from tests.site.feeds import Base
from tests.support.stand_ins import STYLES

FEEDS = {}
for style in STYLES:
    provider = type(f"{style}_provider", (Base,), {"__module__": __name__})
    for resource in ("core", "search") if style in ("github", "discord") else ("core",):
        FEEDS[style, resource] = type(f"{style}_{resource}", (Feed,), {"__module__": __name__, "provider": provider})


def pull_from_each(count, accounts):
    """Return the keys of the stand-ins' limits that these pulls draw on."""
    for (style, resource), feed in FEEDS.items():
        for account in accounts:
            feed.pull_many([f"/{style}/{account}/{resource}/{number}" for number in range(count)], account=account)
    return [(style, str(account), resource) for style, resource in FEEDS for account in accounts]
