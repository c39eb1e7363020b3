"""Making files outlast a power cut."""

import os
from pathlib import Path


def sync(*paths: Path) -> None:
    """Write each file, or each folder's list of names, to the disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
