"""Changes to a row that change its label: counterfactuals, attacks and advice."""
