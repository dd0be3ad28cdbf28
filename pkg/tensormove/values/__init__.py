"""The kinds of value that tensormove adds to the frameworks' arrays."""
