"""Checks proofs that no row meets a goal. It needs only NumPy, and imports nothing else of ours.

Read `ranges`, `statement`, `refutation` and `files`, in that order.
"""
