"""gdsheet's speed beside other ways of doing the same work. Run `python -m benchmarks`."""
