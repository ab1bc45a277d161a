"""Checkpoints whose checksum is right, whatever they hold."""

from ogive._format import container, upgrades


def sealed(kind, state):
    return container.encode(container.Contents(upgrades.newest_version(), kind, {}, state))
