"""The nearest search: finds the cheapest point that meets a goal, with a lower bound."""
