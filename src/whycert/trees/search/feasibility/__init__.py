"""The feasibility search: finds a point of a box that meets a goal, or proves there is none."""
