"""Tools: fits and resampling, stored in the data object."""
