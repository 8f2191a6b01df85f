"""One module for each tool, which runs the code of `benchmarks.jobs`."""
