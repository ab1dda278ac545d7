"""The stages that train the shipped model: its three heads, and then the context graph."""
