"""Results as text, Markdown, HTML, LaTeX, JSON and plots, all from one description."""
