"""From a conf file to the classes and arguments that it names."""

from pumice.loading.catalog import load_extensions
from pumice.loading.conf import fingerprint, load_conf, parse_conf

__all__ = ["fingerprint", "load_conf", "load_extensions", "parse_conf"]
