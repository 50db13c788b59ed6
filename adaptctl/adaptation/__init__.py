"""`auto`: a site's scenes, their consensus, and the head that learns it. In numpy."""
