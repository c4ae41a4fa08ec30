"""Train and freeze the image networks. The running appliance never imports this."""
