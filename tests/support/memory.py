"""A process's memory, as Linux reports it."""

import re
from pathlib import Path


def memory(name, pid="self"):
    """In bytes: `VmRSS` is what is resident, `VmHWM` its peak, and `RssAnon` the part that no file backs."""
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
