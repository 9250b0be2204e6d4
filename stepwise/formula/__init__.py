"""From formula text to terms. Knows the columns' names, but none of their values."""
