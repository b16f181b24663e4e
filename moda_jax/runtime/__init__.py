"""Threads, progress and the compilation cache."""
