"""What people read: summaries for a terminal or a notebook, the model card, and the reports."""
