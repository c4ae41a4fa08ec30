"""The unattended appliance: intake, queue, store and metrics."""
