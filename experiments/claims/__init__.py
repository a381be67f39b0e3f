"""One script for each claim. Each has `run(report)`, which draws a figure and checks it."""
