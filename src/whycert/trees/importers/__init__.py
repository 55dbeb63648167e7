"""Reads a user's model, and folds all of it into one forest. Every quirk of a library ends here."""
