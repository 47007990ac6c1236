"""One module for each kind of work that prp can do."""
