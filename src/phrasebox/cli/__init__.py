"""The command line. Data goes to stdout; progress and messages go to stderr."""
