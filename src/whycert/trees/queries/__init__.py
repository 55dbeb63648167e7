"""What every question is built from: properties, oracles, a query for each row, the runner."""
