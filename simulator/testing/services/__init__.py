"""`check_service`: draw histories, play each on a `Cluster`, and shrink the one that fails."""
