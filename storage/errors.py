class StorageError(Exception):
    """The database cannot be opened or written. The message says why."""


class DiskFull(StorageError):
    """The same write may work later."""


class FolderInUse(StorageError):
    pass
