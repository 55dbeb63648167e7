"""The MUC paper's two attacks."""
