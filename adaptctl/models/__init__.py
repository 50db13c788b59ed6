"""The networks in torch, and the importers of those that were trained elsewhere."""
