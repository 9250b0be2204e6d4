"""Response distributions and links: the only place that knows one family from another."""
