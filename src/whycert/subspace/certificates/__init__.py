"""What an attacker who edits a few features cannot do: see docs/guides/certificates.md."""
