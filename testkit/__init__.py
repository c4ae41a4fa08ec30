"""What the tests and the long checks share: slides, peers, a browser and a running service."""
