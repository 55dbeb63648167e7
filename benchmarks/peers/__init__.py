"""The parts of side_by_side.py, which times whycert and other explainers on the same models."""
