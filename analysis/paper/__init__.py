"""What a paper needs of a study: a table, a methods text and their references, in LaTeX."""
