"""What reads pixels: camera motion, appearance and detectors."""
