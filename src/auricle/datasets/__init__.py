"""Audio corpora and labelled recordings on disk."""
