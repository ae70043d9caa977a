"""What every strategy shares: the codec, owned partitions, user data and the hand-over."""
