"""What a run would make of a recording, and what looks wrong with it, from a sample."""
