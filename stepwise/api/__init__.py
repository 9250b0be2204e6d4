"""The public calls. They wire the layers together and hold no statistics of their own."""
