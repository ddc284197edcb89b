"""Speed and memory, measured as users meet them. Run with `python -m benchmarks`."""
