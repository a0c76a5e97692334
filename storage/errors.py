class StorageError(Exception):
    """The database cannot be opened or written. The message says why."""


class DiskFull(StorageError):
    """The same write may work later."""


class FolderInUse(StorageError):
    pass


class WorkerLost(StorageError):
    """A worker process died, or could not start. Its job changed nothing."""
