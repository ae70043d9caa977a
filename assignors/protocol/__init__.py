"""What every strategy shares: claims, user data and the two-round hand-over."""
