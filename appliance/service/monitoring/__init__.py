"""What IT sees of the appliance."""
