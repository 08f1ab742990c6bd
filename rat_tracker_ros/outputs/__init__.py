"""Publishers and diagnostics."""
