"""Pictures of results. Matplotlib loads only with these modules."""
