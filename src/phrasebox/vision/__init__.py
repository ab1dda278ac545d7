"""From a photo to a scene, and from a phrase to a query in the scene's text space."""
