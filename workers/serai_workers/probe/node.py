"""Putting the settings and the probes' readings together as a node."""

from collections.abc import Mapping
from typing import Any

from serai.model.device import stray_keys
from serai.model.node import Node, Note
from serai_workers.probe.flapping import STEADY_S, FlapFilter
from serai_workers.probe.reading import Reading
from serai_workers.probe.settings import ProbeSettings

MAX_NOTES = 100
"""Limited, since a `cni_path` that names /usr/bin would give a note for every file there."""

ENVOY_IMAGE = "envoyproxy/envoy:v${NOMAD_envoy_version}"

DEFAULT_META = {
    "connect.gateway_image": ENVOY_IMAGE,
    "connect.sidecar_image": ENVOY_IMAGE,
    "connect.log_level": "info",
    "connect.proxy_concurrency": "1",
    "connect.transparent_proxy.default_outbound_port": "15001",
    "connect.transparent_proxy.default_uid": "101",
}


def _least_important(note: Note) -> tuple[bool, bool]:
    return not note.blocks_placement, not note.failed


class NodeBuilder:
    def __init__(self, settings: ProbeSettings, node_id: str) -> None:
        self._settings, self._node_id = settings, node_id
        self._attributes, self._fields = FlapFilter(), FlapFilter()

    @property
    def suppressing(self) -> bool:
        """Whether a flapping value is suppressed, so that the same readings may give another node later."""
        return bool(self._attributes.suppressed or self._fields.suppressed)

    def build(self, readings: Mapping[str, Reading], now: float) -> Node:
        settings = self._settings
        attributes: dict[str, str] = {}
        fields: dict[str, Any] = {}
        notes: list[Note] = []
        for reading in readings.values():
            attributes |= reading.attributes
            fields |= reading.fields
            notes += reading.notes
        attributes = self._attributes.apply(attributes | settings.attributes, now)
        fields = self._fields.apply(fields, now)
        notes += [
            Note(probe="damping", about=key, message=f"{key} is flapping, and is held until steady for {STEADY_S} s")
            for key in (*self._attributes.suppressed, *self._fields.suppressed)
        ]
        if stray := stray_keys(attributes):
            message = f"{stray[0]} describes no device: declare one as device.VENDOR/TYPE/ID=healthy"
            notes.append(Note(probe="devices", message=message))
        notes = sorted((n for n in notes if n.about not in settings.attributes), key=_least_important)
        if len(notes) > MAX_NOTES:
            notes[MAX_NOTES:] = [Note(probe="notes", message=f"{len(notes) - MAX_NOTES} more are left out")]
        return Node(
            id=self._node_id,
            name=settings.node_name,
            datacenter=settings.datacenter,
            node_class=settings.node_class,
            node_pool=settings.node_pool,
            attributes=dict(sorted(attributes.items())),
            meta=DEFAULT_META | settings.meta,
            reserved=settings.reserved,
            min_dynamic_port=settings.min_dynamic_port,
            max_dynamic_port=settings.max_dynamic_port,
            notes=tuple(notes),
            **fields,
        )
