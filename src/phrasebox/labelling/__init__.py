"""Label a whole collection: rows in, a journal of results, and exports out."""
