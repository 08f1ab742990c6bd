"""What only the reproduction of RATracker and UEANet needs."""
