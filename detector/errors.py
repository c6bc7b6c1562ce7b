"""Failures that end a command, each with its exit status."""


class DetectorError(Exception):
    """The command failed. The message says why."""

    exit_status = 1


class ConfigError(DetectorError):
    """Bad usage or config. The message says where, and what to do."""

    exit_status = 2


class UnsafeError(DetectorError):
    """Going on would give wrong results. The message gives the way out."""

    exit_status = 3
