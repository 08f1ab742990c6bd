"""Training RATracker's modules (Liu et al., 2024), and repeating the paper's experiments."""
