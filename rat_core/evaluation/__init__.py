"""Running the tracker over recordings, and scoring, reporting, drawing and tuning it."""
