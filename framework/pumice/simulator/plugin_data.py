"""Gives the plugins' feeds and lasting states their values from ConfigMaps, since the simulator fetches nothing."""

import msgspec

from pumice.engine import Engine
from pumice.errors import InputError
from pumice.manifests.kinds import CONFIG_MAP, Object
from pumice.manifests.meta import annotations_of, key_of
from pumice.manifests.stored_states import data_of, holds_states, read_states

FEED = "pumice.dev/feed"
"""On a ConfigMap whose entry `value` is JSON: the feed, as "PLUGIN.NAME", that answers with this value."""


def feed_config_map(feed: str, value: object) -> Object:
    """With None for a value, the feed no longer answers."""
    metadata = {"name": f"feed-{feed.lower().replace('_', '-')}", "annotations": {FEED: feed}}
    data = {"value": msgspec.json.encode(value).decode()}
    return {"apiVersion": "v1", "kind": CONFIG_MAP.name, "metadata": metadata, "data": data}


def supply_feed(engine: Engine, config_map: Object, now: float, *, is_gone: bool = False) -> None:
    """A value stays fresh while its ConfigMap has it. After that it goes stale, as that of a dead source does."""
    if owned := engine.feeds.by_key.get(annotations_of(config_map).get(FEED, "")):
        feed = owned.part
        try:
            value = None if is_gone else msgspec.json.decode(data_of(config_map).get("value", ""))
            if value is None:
                engine.feeds.supply(feed, feed.value, now)
            else:
                engine.feeds.supply(feed, feed.checked(value), None)
        except (InputError, msgspec.DecodeError) as error:
            raise InputError(f"data.value is no value for the feed {owned.plugin}.{feed.name}: {error}") from None


def take_config_map(engine: Engine, old: Object | None, new: Object | None, now: float) -> None:
    if new and holds_states(new):
        engine.states.restore(read_states(new))
    if config_map := new or old:
        supply_feed(engine, config_map, now, is_gone=not new)


def unknown_feeds(engine: Engine, config_maps: list[Object]) -> list[str]:
    """A warning for each ConfigMap that names a feed which the conf does not have."""
    known = ", ".join(engine.feeds.by_key) or "none"
    named = ((key_of(each), annotations_of(each).get(FEED)) for each in config_maps)
    unknown = [(key, feed) for key, feed in named if feed is not None and feed not in engine.feeds.by_key]
    return [f"ConfigMap {key}: the conf has no feed {feed!r}; it has {known}" for key, feed in unknown]
