"""The stages that train the shipped model: its phrase finder, its four heads, and then the context graph."""
