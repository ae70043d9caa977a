"""Records on their way from producers through logs to handlers. They travel as arrays."""
