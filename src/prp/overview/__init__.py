"""What `prp status` says about a work folder, and `prp skip`."""
