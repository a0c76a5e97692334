"""Planning, dispatch and the life of a run."""
