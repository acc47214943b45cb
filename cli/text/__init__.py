"""Results in words and tables, apart from the commands that ask for them."""
