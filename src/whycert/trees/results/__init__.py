"""Results, as frozen values."""
