"""What is in a run's folder: how each file is written and read, and what may be imported."""
