"""The soak: programs that are killed and stopped under checked traffic."""
