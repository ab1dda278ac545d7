"""`phrasebox mcp`: the jobs as tools for an agent, over the Model Context Protocol."""
