"""Every HTTP route but the dashboard's pages, and the gate before them all."""
