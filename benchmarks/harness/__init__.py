"""The benchmark: `compare`, `costs` and `interference` measure into `results`, and `report` turns those into pages."""
