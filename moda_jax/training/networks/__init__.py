"""Training transformers and networks on word vectors."""
