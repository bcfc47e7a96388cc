"""A module for each trainer. None imports its trainer until that trainer calls it."""
