"""Each module here has a function `groups()`, which yields its groups of cases."""
