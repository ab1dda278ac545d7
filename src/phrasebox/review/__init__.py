"""What stands behind the page of `phrasebox review`: the store, suggestions, teaching and exports."""
