"""What every fitted model shares: its intake, its solver, its questions and its result."""
