"""The words and phrases that set apart the reasons which a model states for its answers."""
