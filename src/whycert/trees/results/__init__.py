"""Results, as frozen values. Nothing here searches."""
