"""Methods that need only the model and the site's unlabelled images."""
