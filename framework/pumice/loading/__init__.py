"""From a conf file to the classes and arguments that it names."""

from pumice.loading.catalog import load_extensions
from pumice.loading.conf import load_conf, parse_conf
from pumice.loading.source import fingerprint, read_conf

__all__ = ["fingerprint", "load_conf", "load_extensions", "parse_conf", "read_conf"]
