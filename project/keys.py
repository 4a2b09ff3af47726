"""Keys that are generated once, into the data folder."""

import os
from base64 import urlsafe_b64encode
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile


def stored_key(path: Path, size: int) -> str:
    if not path.exists():
        # Linked into place whole, so that two processes starting together get the same key.
        with NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(urlsafe_b64encode(os.urandom(size)))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()
