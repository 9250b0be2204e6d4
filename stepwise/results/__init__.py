"""What a search found, as tidy tables, models and predictions. Nothing here is formatted."""
