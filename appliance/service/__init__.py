"""The unattended appliance, from a slide's arrival to its report's delivery."""
