"""Threads, devices, hosts, caches, resuming and progress."""
