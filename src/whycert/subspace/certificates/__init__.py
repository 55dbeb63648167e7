"""What an attacker who replaces a few features cannot do. docs/certificates.md has the proofs."""
