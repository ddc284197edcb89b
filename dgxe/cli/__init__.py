"""The command line: arguments to public API, and nothing else."""
