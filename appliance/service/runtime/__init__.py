"""Start-up, the background loops, housekeeping and the self-test."""
