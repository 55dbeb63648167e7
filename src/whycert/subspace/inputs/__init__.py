"""Texts, images and table rows as features: split, and rebuilt with some dropped."""
