"""The engine as a process: its flags, state, log and crashes."""
