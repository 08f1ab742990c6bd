"""Training UEANet on labelled boxes, with identities that need no labels."""
