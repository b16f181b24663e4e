"""Speed, beside scikit-learn in the same run."""
