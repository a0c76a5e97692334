class StorageError(Exception):
    """The database cannot be opened or written. The message says why."""
