"""What an attacker who replaces a few features cannot do. docs/guides/certificates.md has the proofs."""
