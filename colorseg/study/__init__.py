"""Questions about a whole batch: how right its masks and numbers are."""
