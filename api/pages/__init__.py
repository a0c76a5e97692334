"""Pages for people: rendered on the server, with nothing loaded from anywhere else."""
