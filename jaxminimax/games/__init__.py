"""The games, and the contract that they share."""
