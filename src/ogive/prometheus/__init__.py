"""A sketch, groups or a window as a Prometheus summary, for `prometheus_client`."""

from ogive.prometheus._collector import Collector

__all__ = ["Collector"]

Collector.__module__ = __name__
