"""Reading the store: the worklist, statistics and exports."""
