"""What watches the training loop: the run's own logs and warnings, and a user's functions."""
