"""Classes that are known by their looks: from example boxes, or from a folder that `teach` wrote."""
